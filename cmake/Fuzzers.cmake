# A libFuzzer program for each tools/fuzzers/*_fuzzer.cc, which scripts/libfuzzer runs. Other builds
# with tests only compile them, so that they keep up with the libraries.
file(GLOB fuzzer_sources CONFIGURE_DEPENDS tools/fuzzers/*_fuzzer.cc)
if(NOT HLOCC_LIBFUZZER)
  add_library(fuzzers OBJECT ${fuzzer_sources} tools/fuzzers/entry.cc)
  target_link_libraries(fuzzers PRIVATE hlocc_base)
  target_precompile_headers(fuzzers REUSE_FROM hlocc_pch)
  return()
endif()

# Only the libraries that read users' input guide the search.
foreach(library support ir text io compiler stablehlo proto)
  target_compile_options(hlocc_${library} PRIVATE
                         -fsanitize-coverage=inline-8bit-counters,indirect-calls,trace-cmp,pc-table)
endforeach()

add_library(hlocc_fuzzer_entry OBJECT tools/fuzzers/entry.cc)
target_link_libraries(hlocc_fuzzer_entry PUBLIC hlocc_read hlocc_compiler)
target_link_options(hlocc_fuzzer_entry INTERFACE -fsanitize=fuzzer)
target_precompile_headers(hlocc_fuzzer_entry REUSE_FROM hlocc_pch)
add_custom_target(fuzzers)
foreach(source ${fuzzer_sources})
  cmake_path(GET source STEM name)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE hlocc_fuzzer_entry)
  target_precompile_headers(${name} REUSE_FROM hlocc_pch)
  add_dependencies(fuzzers ${name})
endforeach()
