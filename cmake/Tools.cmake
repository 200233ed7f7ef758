# The doors onto the library: the program `hlocc`, and libhlocc.so, which is the PJRT plug-in.
# SKBUILD is set while pip builds a wheel.

function(hlocc_tool_objects name folder)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cc)
  list(FILTER sources EXCLUDE REGEX "/main\\.cc$")
  add_library(${name} OBJECT ${sources})
  target_link_libraries(${name} PUBLIC ${ARGN})
  target_precompile_headers(${name} REUSE_FROM hlocc_ir_pch)
endfunction()

hlocc_tool_objects(hlocc_command tools/hlocc hlocc_targets hlocc_fuzz)
hlocc_tool_objects(hlocc_pjrt tools/pjrt hlocc_targets)
set_property(SOURCE tools/hlocc/dispatch.cc tools/pjrt/client.cc PROPERTY COMPILE_DEFINITIONS
             HLOCC_VERSION="${PROJECT_VERSION}")

# Sanitizers and coverage link their run-times only to programs.
if(NOT hlocc_instrumentation)
  add_library(hlocc_shared SHARED)
  set_target_properties(hlocc_shared PROPERTIES OUTPUT_NAME hlocc)
  target_link_libraries(hlocc_shared PRIVATE hlocc_command hlocc_pjrt)
  # JAX's persistent cache tells builds apart by their id.
  target_link_options(hlocc_shared PRIVATE -Wl,--no-undefined -Wl,--build-id
                      -Wl,--version-script=${PROJECT_SOURCE_DIR}/tools/pjrt/exports.map)
endif()

add_executable(hlocc tools/hlocc/main.cc)
if(SKBUILD)
  target_include_directories(hlocc PRIVATE ${PROJECT_SOURCE_DIR})
  target_link_libraries(hlocc PRIVATE hlocc_shared)
  set_target_properties(hlocc PROPERTIES INSTALL_RPATH $ORIGIN/../lib)
  # The thread pool, for the Python package to give to a saved library.
  add_library(hlocc_pool SHARED)
  target_link_libraries(hlocc_pool PRIVATE -Wl,--whole-archive hlocc_runtime -Wl,--no-whole-archive)
  target_sources(hlocc_pool PRIVATE ${PROJECT_BINARY_DIR}/empty.cc)
else()
  target_link_libraries(hlocc PRIVATE hlocc_command)
  # A small module compiles in less time than it takes to relocate LLVM and to load libstdc++.
  target_link_options(hlocc PRIVATE -no-pie -static-libstdc++ -static-libgcc)
endif()
