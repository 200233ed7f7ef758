cmake_minimum_required(VERSION 3.22)

include(cmake/Toolchain.cmake)
project(hlocc VERSION 0.1.0 LANGUAGES C CXX)

option(HLOCC_BUILD_TESTS "Build hlocc's tests" ${PROJECT_IS_TOP_LEVEL})

include(cmake/Dependencies.cmake)
include(cmake/Instrumentation.cmake)
include(cmake/Libraries.cmake)
include(cmake/Runtime.cmake)

# One library for each folder. Dependencies point one way: tools, targets, passes, lib.
hlocc_library(support lib/support)
hlocc_library(ir lib/ir DEPENDS support)
hlocc_library(text lib/text DEPENDS ir)
hlocc_library(io lib/io DEPENDS text)
hlocc_library(eval lib/eval DEPENDS ir)
hlocc_library(analysis lib/analysis DEPENDS ir)
hlocc_library(compiler lib/compiler DEPENDS text analysis)
hlocc_library(debug lib/debug DEPENDS compiler eval io)
hlocc_library(passes passes DEPENDS compiler eval)
hlocc_library(interpreter targets/interpreter DEPENDS passes)
hlocc_library(codegen targets/codegen LLVM DEPENDS passes)
hlocc_library(kernel_passes targets/codegen/passes DEPENDS passes)
hlocc_library(cpu_passes targets/cpu/passes DEPENDS kernel_passes)
hlocc_library(cpu targets/cpu LLVM DEPENDS codegen cpu_passes runtime)
hlocc_library(targets targets DEPENDS interpreter cpu)
include(cmake/Routines.cmake)
include(cmake/Collectives.cmake)

file(GLOB tool_sources CONFIGURE_DEPENDS tools/hlocc/*.cc)
add_executable(hlocc ${tool_sources})
target_link_libraries(hlocc PRIVATE hlocc_targets hlocc_debug hlocc_devices)
# A small module compiles in less time than it takes to relocate LLVM and to load libstdc++.
target_link_options(hlocc PRIVATE -no-pie -static-libstdc++ -static-libgcc)
target_precompile_headers(hlocc REUSE_FROM hlocc_pch)
set_property(SOURCE tools/hlocc/main.cc PROPERTY COMPILE_DEFINITIONS
             HLOCC_VERSION="${PROJECT_VERSION}")

add_executable(parse_benchmark tools/parse_benchmark/main.cc)
target_link_libraries(parse_benchmark PRIVATE hlocc_text)
target_precompile_headers(parse_benchmark REUSE_FROM hlocc_pch)

include(cmake/Package.cmake)
if(HLOCC_BUILD_TESTS)
  include(cmake/Tests.cmake)
endif()
if(HLOCC_BUILD_TESTS OR HLOCC_LIBFUZZER)
  include(cmake/Fuzzers.cmake)
endif()
