enable_testing()

# Catch2 2 is one header, whose implementation we compile; Catch2 3 is a library.
find_package(Catch2 REQUIRED)
if(Catch2_VERSION VERSION_LESS 3)
  file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/catch_main.cc
       CONTENT "#define CATCH_CONFIG_MAIN\n#include <catch2/catch.hpp>\n")
  add_library(hlocc_catch STATIC ${PROJECT_BINARY_DIR}/catch_main.cc)
  target_compile_options(hlocc_catch PRIVATE -O0)
  target_link_libraries(hlocc_catch PUBLIC Catch2::Catch2)
else()
  add_library(hlocc_catch INTERFACE)
  target_link_libraries(hlocc_catch INTERFACE Catch2::Catch2WithMain)
endif()
# Test bodies compile several times faster unoptimized.
target_compile_options(hlocc_catch INTERFACE -O0)

# A Catch2 program of the sources in the global property hlocc_NAME.
function(hlocc_unit_tests name)
  get_property(sources GLOBAL PROPERTY hlocc_${name})
  add_executable(${name} ${sources} ${PROJECT_BINARY_DIR}/empty.cc)
  target_link_libraries(${name} PRIVATE hlocc_catch ${ARGN})
  target_precompile_headers(${name} PRIVATE ${hlocc_common_headers} ${test_headers})
  add_test(NAME ${name} COMMAND ${name} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  set_property(TEST ${name} PROPERTY ENVIRONMENT HLOCC_GUARD=after)
endfunction()

if(Catch2_VERSION VERSION_LESS 3)
  set(test_headers <catch2/catch.hpp>)
endif()
hlocc_unit_tests(core_tests hlocc_passes hlocc_read hlocc_fuzz)
hlocc_unit_tests(target_tests hlocc_targets hlocc_fuzz hlocc_llvm)
hlocc_unit_tests(simulator_tests hlocc_gpu_sim hlocc_base)

# The files under testdata run through lit.
find_program(HLOCC_LIT NAMES lit llvm-lit HINTS ${LLVM_TOOLS_BINARY_DIR} REQUIRED)
configure_file(testdata/lit.site.cfg.py.in testdata/lit.site.cfg.py @ONLY)
add_test(NAME lit COMMAND ${HLOCC_LIT} --succinct --verbose ${PROJECT_BINARY_DIR}/testdata)

add_executable(library_example testdata/examples/library.cc)
target_link_libraries(library_example PRIVATE hlocc_targets hlocc_llvm)
target_precompile_headers(library_example REUSE_FROM hlocc_llvm_pch)

# The library inside a shared object. Sanitizers and coverage link their run-times only to programs.
if(NOT hlocc_instrumentation)
  add_library(library_plugin MODULE testdata/embedding/Inputs/plugin.cc)
  set_target_properties(library_plugin PROPERTIES DEFINE_SYMBOL "")
  target_link_libraries(library_plugin PRIVATE hlocc_targets hlocc_llvm)
  target_link_options(library_plugin PRIVATE -Wl,--no-undefined)
  target_precompile_headers(library_plugin REUSE_FROM hlocc_llvm_pch)
endif()
