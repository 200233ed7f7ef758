# The PTX simulator, compiled once for hlocc and for libhlocc_gpu_sim.so. It needs only fmt's
# headers, and so does without hlocc_base.
set(simulator_dir ${PROJECT_SOURCE_DIR}/targets/gpu/sim)
file(GLOB simulator_sources CONFIGURE_DEPENDS ${simulator_dir}/*.cc)
file(GLOB simulator_tests CONFIGURE_DEPENDS ${simulator_dir}/*_test.cc)
list(FILTER simulator_sources EXCLUDE REGEX "_test\\.cc$")
set_property(GLOBAL APPEND PROPERTY hlocc_simulator_tests ${simulator_tests})

add_library(hlocc_gpu_sim STATIC ${simulator_sources})
target_precompile_headers(hlocc_gpu_sim PRIVATE <algorithm> <array> <chrono> <cmath> <deque>
                          <functional> <map> <memory> <optional> <span> <string> <thread>
                          <unordered_map> <vector>)
set_property(GLOBAL APPEND PROPERTY hlocc_libraries hlocc_gpu_sim)
target_link_libraries(hlocc_gpu PUBLIC hlocc_gpu_sim)

add_library(hlocc_gpu_sim_shared SHARED ${simulator_dir}/shared/exports.cc)
set_target_properties(hlocc_gpu_sim_shared PROPERTIES OUTPUT_NAME hlocc_gpu_sim)
target_link_libraries(hlocc_gpu_sim_shared PRIVATE hlocc_gpu_sim)
target_link_options(hlocc_gpu_sim_shared PRIVATE
                    -Wl,--version-script=${simulator_dir}/shared/exports.map)
# In a wheel, libstdc++ would bring its need for this machine's glibc.
if(NOT SKBUILD)
  target_link_options(hlocc_gpu_sim_shared PRIVATE -static-libstdc++ -static-libgcc)
endif()
add_dependencies(hlocc_gpu hlocc_gpu_sim_shared)

foreach(library hlocc_gpu_sim hlocc_gpu_sim_shared)
  set_target_properties(${library} PROPERTIES POSITION_INDEPENDENT_CODE ON
                        CXX_VISIBILITY_PRESET hidden)
  target_compile_features(${library} PRIVATE cxx_std_20)
  target_include_directories(${library} PRIVATE ${PROJECT_SOURCE_DIR})
  # Each PTX operation rounds once, and none sets errno.
  target_compile_options(${library} PRIVATE -Wall -Wextra -Wno-missing-field-initializers
                         -Wno-sign-compare -ffp-contract=off -fno-math-errno)
  if(CMAKE_CXX_COMPILER_ID STREQUAL Clang)
    target_compile_options(${library} PRIVATE "SHELL:-Xclang -fno-pch-timestamp"
                           -Wno-deprecated-literal-operator -Wno-deprecated-declarations)
  endif()
endforeach()
