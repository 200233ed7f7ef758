# hlocc inside another project, through FetchContent or add_subdirectory. With HLOCC_EXECUTABLE, the
# path of a built hlocc, only the runtime is built, and neither LLVM nor any other package is needed.
include(${CMAKE_CURRENT_LIST_DIR}/package/HloccAddLibrary.cmake)

add_library(hlocc_runtime_with_header INTERFACE)
target_link_libraries(hlocc_runtime_with_header INTERFACE hlocc_runtime)
target_include_directories(hlocc_runtime_with_header INTERFACE ${hlocc_runtime_dir})
add_library(hlocc::runtime ALIAS hlocc_runtime_with_header)
# Only what the parent uses is built.
set_property(DIRECTORY PROPERTY EXCLUDE_FROM_ALL ON)

if(HLOCC_EXECUTABLE)
  if(NOT IS_ABSOLUTE "${HLOCC_EXECUTABLE}" OR NOT EXISTS "${HLOCC_EXECUTABLE}")
    message(FATAL_ERROR "HLOCC_EXECUTABLE is '${HLOCC_EXECUTABLE}', not the full path of a file")
  endif()
  add_executable(hlocc::hlocc IMPORTED GLOBAL)
  set_target_properties(hlocc::hlocc PROPERTIES IMPORTED_LOCATION "${HLOCC_EXECUTABLE}")
elseif(CMAKE_CROSSCOMPILING)
  message(FATAL_ERROR "A cross build cannot run an hlocc that it builds. Set HLOCC_EXECUTABLE to "
                      "one for this machine.")
endif()

# Sources in one folder reuse private names.
set(CMAKE_UNITY_BUILD OFF)
# CMake would give the program -fPIE and the libraries -fPIC, but they share a precompiled header.
if(CMAKE_POSITION_INDEPENDENT_CODE)
  set(CMAKE_POSITION_INDEPENDENT_CODE OFF)
  add_compile_options(-fPIC)
endif()
