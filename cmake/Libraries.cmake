set(CMAKE_CXX_EXTENSIONS OFF)

# A target that exists only to build a precompiled header for others to reuse.
function(hlocc_precompiled_header name)
  cmake_parse_arguments(ARG "" "" "LINK;HEADERS" ${ARGN})
  file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/empty.cc CONTENT "")
  add_library(${name} OBJECT ${PROJECT_BINARY_DIR}/empty.cc)
  target_link_libraries(${name} PRIVATE hlocc_base ${ARG_LINK})
  target_precompile_headers(${name} PRIVATE ${ARG_HEADERS})
endfunction()

set(hlocc_common_headers <algorithm> <cmath> <complex> <functional> <map> <memory> <numeric>
    <optional> <span> <string> <variant> <vector> <fmt/format.h> <fmt/ranges.h>
    <absl/status/statusor.h> <absl/container/flat_hash_map.h> <absl/container/flat_hash_set.h>
    <absl/container/inlined_vector.h>)
# Nearly every file above lib/ir includes these, and they are half of a small one's time.
set(hlocc_ir_headers lib/ir/builder.h lib/ir/rewrite.h lib/ir/kernel_plan.h lib/analysis/kernel.h
    lib/compiler/options.h)
hlocc_precompiled_header(hlocc_pch HEADERS ${hlocc_common_headers})
hlocc_precompiled_header(hlocc_ir_pch HEADERS ${hlocc_common_headers} ${hlocc_ir_headers})
hlocc_precompiled_header(hlocc_llvm_pch LINK hlocc_llvm HEADERS ${hlocc_common_headers}
                         ${hlocc_ir_headers} <llvm/IR/IRBuilder.h> <llvm/IR/Module.h>)

# Makes the library hlocc_NAME of the sources in FOLDER, and notes the *_test.cc files beside them.
# Only libraries marked LLVM can include LLVM's headers.
function(hlocc_library name folder)
  cmake_parse_arguments(ARG "LLVM" "" "DEPENDS" ${ARGN})
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cc)
  file(GLOB tests CONFIGURE_DEPENDS ${folder}/*_test.cc)
  list(FILTER sources EXCLUDE REGEX "_test\\.cc$")
  list(TRANSFORM ARG_DEPENDS PREPEND hlocc_)
  add_library(hlocc_${name} STATIC ${sources} ${PROJECT_BINARY_DIR}/empty.cc)
  set_property(GLOBAL APPEND PROPERTY hlocc_libraries hlocc_${name})
  target_link_libraries(hlocc_${name} PUBLIC ${ARG_DEPENDS} hlocc_base)
  if(ARG_LLVM)
    target_link_libraries(hlocc_${name} PRIVATE hlocc_llvm)
    target_precompile_headers(hlocc_${name} REUSE_FROM hlocc_llvm_pch)
  elseif(name MATCHES "^(support|ir)$")
    target_precompile_headers(hlocc_${name} REUSE_FROM hlocc_pch)
  else()
    target_precompile_headers(hlocc_${name} REUSE_FROM hlocc_ir_pch)
  endif()
  if(folder MATCHES "^targets")
    set_property(GLOBAL APPEND PROPERTY hlocc_target_tests ${tests})
  else()
    set_property(GLOBAL APPEND PROPERTY hlocc_core_tests ${tests})
  endif()
endfunction()
