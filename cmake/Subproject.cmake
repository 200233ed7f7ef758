# hlocc inside another project, through FetchContent or add_subdirectory. Only the runtime is built
# with that project's compiler and flags. The program is a tool for this machine, whatever the project
# targets, and should be fast in a debug build too, so it gets a build of its own, with its defaults.
# HLOCC_EXECUTABLE, the path of a built hlocc, takes that build's place.
include(${CMAKE_CURRENT_LIST_DIR}/package/HloccAddLibrary.cmake)
set_property(DIRECTORY PROPERTY EXCLUDE_FROM_ALL ON)

target_include_directories(hlocc_runtime INTERFACE $<BUILD_INTERFACE:${hlocc_runtime_dir}>)
add_library(hlocc::runtime ALIAS hlocc_runtime)

add_executable(hlocc::hlocc IMPORTED GLOBAL)
if(HLOCC_EXECUTABLE)
  if(NOT IS_ABSOLUTE "${HLOCC_EXECUTABLE}" OR NOT EXISTS "${HLOCC_EXECUTABLE}")
    message(FATAL_ERROR "HLOCC_EXECUTABLE is '${HLOCC_EXECUTABLE}', not the full path of a file")
  endif()
  set_target_properties(hlocc::hlocc PROPERTIES IMPORTED_LOCATION "${HLOCC_EXECUTABLE}")
  return()
endif()

set(folder ${PROJECT_BINARY_DIR}/program)
set(cmake_for_host ${CMAKE_COMMAND} -E env --unset=CC --unset=CXX --unset=CFLAGS --unset=CXXFLAGS
    --unset=LDFLAGS --unset=CMAKE_TOOLCHAIN_FILE --unset=CMAKE_BUILD_TYPE ${CMAKE_COMMAND})
set(generator "Unix Makefiles")
find_program(HLOCC_NINJA ninja NO_CMAKE_FIND_ROOT_PATH)
if(HLOCC_NINJA)
  set(generator Ninja)
endif()
set(settings -DHLOCC_BUILD_TESTS=OFF -DHLOCC_WITH_MPI=OFF)
if(CMAKE_CXX_COMPILER_LAUNCHER)
  list(JOIN CMAKE_CXX_COMPILER_LAUNCHER "$<SEMICOLON>" launcher)
  list(APPEND settings "-DCMAKE_CXX_COMPILER_LAUNCHER=${launcher}")
endif()
cmake_host_system_information(RESULT cores QUERY NUMBER_OF_LOGICAL_CORES)
file(GLOB_RECURSE sources CONFIGURE_DEPENDS cmake/* lib/* passes/* targets/* tools/*)

add_custom_command(
  OUTPUT ${folder}/hlocc
  COMMAND ${cmake_for_host} -G ${generator} -S ${PROJECT_SOURCE_DIR} -B ${folder} ${settings}
  COMMAND ${cmake_for_host} --build ${folder} --target hlocc --parallel ${cores}
  COMMAND ${CMAKE_COMMAND} -E touch_nocreate ${folder}/hlocc
  DEPENDS ${sources} ${PROJECT_SOURCE_DIR}/CMakeLists.txt
  COMMENT "Building hlocc"
  USES_TERMINAL VERBATIM)
add_custom_target(hlocc_program DEPENDS ${folder}/hlocc)
set_target_properties(hlocc::hlocc PROPERTIES IMPORTED_LOCATION ${folder}/hlocc)
add_dependencies(hlocc::hlocc hlocc_program)
