# In a program everything but the C and C++ libraries is linked statically, so that the binary is
# the only file a user needs and starts in a few milliseconds.
find_package(Threads REQUIRED)
find_package(LLVM 22.1 REQUIRED CONFIG HINTS /usr/lib/llvm-22/lib/cmake/llvm)

# Sets OUT to the static archives of the named libraries.
function(hlocc_find_archives out)
  set(archives)
  foreach(name ${ARGN})
    find_library(HLOCC_LIB_${name} NAMES lib${name}.a ${name} HINTS ${LLVM_LIBRARY_DIR} REQUIRED)
    list(APPEND archives ${HLOCC_LIB_${name}})
  endforeach()
  set(${out} ${archives} PARENT_SCOPE)
endfunction()

# Sets OUT to what links these archives into a program, and their shared forms into a shared object.
# Debian's archives are not position-independent.
function(hlocc_static_in_programs out)
  set(is_program "$<STREQUAL:$<TARGET_PROPERTY:TYPE>,EXECUTABLE>")
  set(libraries)
  foreach(archive ${ARGN})
    cmake_path(REPLACE_EXTENSION archive .so OUTPUT_VARIABLE shared)
    if(NOT EXISTS ${shared})
      set(shared ${archive})
    endif()
    list(APPEND libraries "$<IF:${is_program},${archive},${shared}>")
  endforeach()
  set(${out} ${libraries} PARENT_SCOPE)
endfunction()

foreach(header absl/status/statusor.h fmt/format.h spdlog/spdlog.h CLI/CLI.hpp nlohmann/json.hpp
               fast_float/fast_float.h protozero/pbf_reader.hpp zlib.h)
  string(MAKE_C_IDENTIFIER "HLOCC_INCLUDE_${header}" variable)
  find_path(${variable} ${header} REQUIRED)
endforeach()

hlocc_find_archives(zlib_archive z)
get_filename_component(system_archives ${zlib_archive} DIRECTORY)
file(GLOB absl_archives ${system_archives}/libabsl_*.a)
list(FILTER absl_archives EXCLUDE REGEX "flags|test|mock|matchers")
if(NOT absl_archives)
  message(FATAL_ERROR "Abseil's static libraries were not found (Debian: libabsl-dev)")
endif()

hlocc_static_in_programs(zlib_library ${zlib_archive})
hlocc_static_in_programs(absl_libraries ${absl_archives})

# Hidden symbols cannot be interposed, so the linker makes every reference direct, and the same
# objects serve a shared object and the program.
set(hlocc_pic_flags -fPIC -fvisibility=hidden -fno-semantic-interposition)

add_library(hlocc_base INTERFACE)
target_compile_options(hlocc_base INTERFACE ${hlocc_pic_flags}
                       $<$<COMPILE_LANGUAGE:CXX>:-fvisibility-inlines-hidden>)
target_compile_features(hlocc_base INTERFACE cxx_std_20)
target_include_directories(hlocc_base INTERFACE ${PROJECT_SOURCE_DIR})
target_compile_definitions(hlocc_base INTERFACE FMT_HEADER_ONLY SPDLOG_FMT_EXTERNAL)
# The evaluator is the reference for rounding, so the C++ compiler may not fuse its arithmetic.
target_compile_options(hlocc_base INTERFACE -Wall -Wextra -Wno-missing-field-initializers
                       -Wno-sign-compare -ffp-contract=off -ffunction-sections -fdata-sections)
target_link_libraries(hlocc_base INTERFACE -Wl,--start-group ${absl_libraries} -Wl,--end-group
                      Threads::Threads ${CMAKE_DL_LIBS})
target_link_options(hlocc_base INTERFACE -Wl,--as-needed -Wl,--gc-sections)
# A sanitizer's run-time is an archive too, and shared libraries must find its malloc.
if(NOT HLOCC_SANITIZE)
  target_link_options(hlocc_base INTERFACE -Wl,--exclude-libs,ALL)
endif()
if(CMAKE_CXX_COMPILER_ID STREQUAL Clang)
  # The deprecations are inside fmt 9 and libstdc++ 12.
  target_compile_options(hlocc_base INTERFACE "SHELL:-Xclang -fno-pch-timestamp"
                         -Wno-deprecated-literal-operator -Wno-deprecated-declarations)
  target_link_options(hlocc_base INTERFACE --ld-path=${LLVM_TOOLS_BINARY_DIR}/ld.lld)
endif()

llvm_map_components_to_libnames(llvm_libraries core ipo scalaropts linker bitreader bitwriter
                                executionengine X86 AArch64 ARM RISCV WebAssembly NVPTX)
# LLVM asks for the shared libraries of Z3, which hlocc never calls, and of zlib and zstd.
hlocc_find_archives(zstd_archive zstd)
hlocc_static_in_programs(zstd_library ${zstd_archive})
get_target_property(support_libraries LLVMSupport INTERFACE_LINK_LIBRARIES)
list(FILTER support_libraries EXCLUDE REGEX "z3|ZLIB|zstd")
set_target_properties(LLVMSupport PROPERTIES INTERFACE_LINK_LIBRARIES
                      "${support_libraries};${zlib_library};${zstd_library}")
add_library(hlocc_llvm INTERFACE)
target_include_directories(hlocc_llvm SYSTEM INTERFACE ${LLVM_INCLUDE_DIRS})
target_link_libraries(hlocc_llvm INTERFACE ${llvm_libraries})
