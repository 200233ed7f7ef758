# libhlocc_runtime.a: the thread pool, for users' programs and for `hlocc run` alike, and helpers.
set(hlocc_runtime_dir ${PROJECT_SOURCE_DIR}/targets/runtime)
add_library(hlocc_runtime STATIC ${hlocc_runtime_dir}/pool.c ${hlocc_runtime_dir}/status.c
            ${hlocc_runtime_dir}/weights.c)
set_target_properties(hlocc_runtime PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF
                      POSITION_INDEPENDENT_CODE ON)
target_include_directories(hlocc_runtime PRIVATE ${PROJECT_SOURCE_DIR})
# A program keeps its protection of branches and returns only if all that it links has it.
include(CheckCCompilerFlag)
check_c_compiler_flag(-fcf-protection=full HLOCC_HAS_CET)
check_c_compiler_flag(-mbranch-protection=standard HLOCC_HAS_BTI)
set(hlocc_guest_flags $<$<BOOL:${HLOCC_HAS_CET}>:-fcf-protection=full>
    $<$<BOOL:${HLOCC_HAS_BTI}>:-mbranch-protection=standard>)
target_compile_options(hlocc_runtime PRIVATE -Wall -Wextra ${hlocc_guest_flags})
# A cross build for a system without threads can still compile modules.
find_package(Threads)
if(Threads_FOUND)
  target_link_libraries(hlocc_runtime PUBLIC Threads::Threads)
endif()

# Every generated header starts with the runtime's, so hlocc holds that as a string.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${hlocc_runtime_dir}/hlocc_runtime.h)
file(READ ${hlocc_runtime_dir}/hlocc_runtime.h runtime_header)
string(REGEX REPLACE "/\\* clang-format [a-z]+ \\*/\n" "" runtime_header "${runtime_header}")
string(FIND "${runtime_header}" "#ifndef" guard)
string(SUBSTRING "${runtime_header}" ${guard} -1 runtime_header)
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/generated/hlocc_runtime.h.inc
     CONTENT "R\"(@runtime_header@)\"\n" @ONLY)
set_source_files_properties(targets/host/c_header.cc PROPERTIES
                            INCLUDE_DIRECTORIES ${PROJECT_BINARY_DIR}/generated)
