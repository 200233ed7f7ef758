# The executor of launch plans. hlocc links it for `run`, and also holds it as bitcode, to copy into
# each object for a GPU.
file(GLOB executor_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/targets/gpu/runtime/*.c)
file(GLOB executor_headers CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/targets/gpu/runtime/*.h)
add_library(hlocc_gpu_executor OBJECT ${executor_sources})
target_include_directories(hlocc_gpu_executor PRIVATE ${PROJECT_SOURCE_DIR})
target_compile_options(hlocc_gpu_executor PRIVATE -Wall -Wextra -ffreestanding ${hlocc_pic_flags})
target_sources(hlocc_gpu PRIVATE $<TARGET_OBJECTS:hlocc_gpu_executor>)
target_link_libraries(hlocc_gpu PRIVATE hlocc_routines)

hlocc_embed_bitcode(
  hlocc_gpu_executor_bitcode
  SOURCES ${executor_sources}
  HEADERS ${executor_headers} ${hlocc_runtime_dir}/hlocc_runtime.h
          ${PROJECT_SOURCE_DIR}/targets/runtime/rng_stream.h
  FLAGS -x c -std=c11 --target=x86_64-unknown-none-elf -Os -fPIC)

# With this folder on LD_LIBRARY_PATH, a program finds the simulator where it looks for the driver.
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/simulated_driver)
file(CREATE_LINK ../libhlocc_gpu_sim.so ${PROJECT_BINARY_DIR}/simulated_driver/libcuda.so.1 SYMBOLIC)
