# Builds that watch hlocc as it runs. CMakePresets.json has the useful combinations, and
# docs/testing.md says how to use them.
set(HLOCC_SANITIZE "" CACHE STRING "Sanitizers, as -fsanitize takes them")
option(HLOCC_COVERAGE "Count which lines run" OFF)
option(HLOCC_LIBFUZZER "Build the libFuzzer targets" OFF)

# What a program must be linked with, if it contains any of this build's code.
set(hlocc_instrumentation)
if(HLOCC_SANITIZE)
  list(APPEND hlocc_instrumentation -fsanitize=${HLOCC_SANITIZE})
  add_compile_options(-fno-sanitize-recover=all -fno-omit-frame-pointer -gline-tables-only)
endif()
if(HLOCC_SANITIZE MATCHES address)
  # AddressSanitizer cannot see an index that is past a vector's size but within its capacity.
  add_compile_definitions(_GLIBCXX_ASSERTIONS)
  # Outlined checks compile faster.
  add_compile_options(-fsanitize-address-outline-instrumentation)
endif()
if(HLOCC_SANITIZE MATCHES undefined)
  # The check of a callee's type reads the bytes before it, which for generated code may be
  # unmapped. And the simulator, like a real driver, has its own names for the API's types.
  set_property(SOURCE targets/cpu/cpu_executable.cc targets/cpu/kernels/elementwise_test.cc
               targets/gpu/gpu_executable.cc targets/gpu/sim/simulator.cc
               targets/gpu/sim/shared/exports.cc
               APPEND PROPERTY COMPILE_OPTIONS -fno-sanitize=function)
endif()
if(HLOCC_COVERAGE)
  list(APPEND hlocc_instrumentation -fprofile-instr-generate)
  # Most counts are differences of others, so a lost update would mark a line as run.
  add_compile_options(-fcoverage-mapping -fprofile-update=atomic)
endif()
add_compile_options(${hlocc_instrumentation})
add_link_options(${hlocc_instrumentation})
# The pool's library was added before these options were.
get_directory_property(options COMPILE_OPTIONS)
target_compile_options(hlocc_runtime PRIVATE ${options})

if(hlocc_instrumentation)
  add_library(hlocc_hooks OBJECT tools/instrumentation/hooks.c)
  target_link_libraries(hlocc_base INTERFACE $<TARGET_OBJECTS:hlocc_hooks> hlocc_hooks)
  target_link_options(hlocc_base INTERFACE LINKER:--wrap=_exit,--wrap=_Exit)
endif()
