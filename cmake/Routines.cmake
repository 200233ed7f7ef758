# Freestanding sources that hlocc holds as bitcode, and links into the code that it generates.
find_program(HLOCC_BITCODE_COMPILER clang++ PATHS ${LLVM_TOOLS_BINARY_DIR} NO_DEFAULT_PATH REQUIRED)
find_program(HLOCC_BITCODE_LINKER llvm-link PATHS ${LLVM_TOOLS_BINARY_DIR} NO_DEFAULT_PATH REQUIRED)

add_library(hlocc_routines STATIC)
target_compile_options(hlocc_routines PRIVATE ${hlocc_pic_flags})
target_link_libraries(hlocc_cpu_kernels PRIVATE hlocc_routines)

# Compiles SOURCES to one bitcode file, whose bytes hlocc_routines defines as NAME, with NAME_size.
function(hlocc_embed_bitcode name)
  cmake_parse_arguments(ARG "" "" "SOURCES;HEADERS;FLAGS" ${ARGN})
  # Vectors and unrolling are written out where they pay; more would only add to compile time.
  set(flags -Wall -Wextra -ffreestanding -fno-ident -fno-math-errno -ffp-contract=off -fno-vectorize
      -fno-slp-vectorize -fno-unroll-loops -fno-strict-aliasing -I${PROJECT_SOURCE_DIR})
  set(folder ${PROJECT_BINARY_DIR}/${name})
  file(MAKE_DIRECTORY ${folder})
  set(parts)
  foreach(source ${ARG_SOURCES})
    cmake_path(GET source STEM stem)
    list(APPEND parts ${folder}/${stem}.bc)
    add_custom_command(
      OUTPUT ${folder}/${stem}.bc
      COMMAND ${HLOCC_BITCODE_COMPILER} ${flags} ${ARG_FLAGS} -c -emit-llvm ${source}
              -o ${folder}/${stem}.bc
      DEPENDS ${source} ${ARG_HEADERS}
      VERBATIM)
  endforeach()
  set(embed_script ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/EmbedFile.cmake)
  add_custom_command(
    OUTPUT ${folder}/bitcode.c
    COMMAND ${HLOCC_BITCODE_LINKER} ${parts} -o ${folder}/all.bc
    COMMAND ${CMAKE_COMMAND} -DINPUT=${folder}/all.bc -DOUTPUT=${folder}/bitcode.c -DNAME=${name}
            -P ${embed_script}
    DEPENDS ${parts} ${embed_script}
    VERBATIM)
  target_sources(hlocc_routines PRIVATE ${folder}/bitcode.c)
endfunction()

# The CPU's library routines. The triple only gives the optimizer a machine to think of: see
# targets/cpu/routines/routine.h.
file(GLOB routine_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/targets/cpu/routines/*.cc)
file(GLOB routine_headers CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/targets/cpu/routines/*.h)
hlocc_embed_bitcode(
  hlocc_routines_bitcode
  SOURCES ${routine_sources}
  HEADERS ${routine_headers}
  FLAGS --target=x86_64-unknown-none-elf -mavx2 -Wno-psabi -std=c++20 -O2 -fbuiltin -fno-exceptions -fno-rtti
        -mllvm -enable-nontrivial-unswitch=false)
