# A libFuzzer program NAME_fuzzer for each tools/fuzzers/NAME_fuzzer.cc; scripts/libfuzzer runs them.
# Only the libraries that read users' input guide the search.
foreach(library support ir text io compiler)
  target_compile_options(hlocc_${library} PRIVATE
                         -fsanitize-coverage=inline-8bit-counters,indirect-calls,trace-cmp,pc-table)
endforeach()
