# Defaults that keep the build quick. Each yields to an explicit choice.
if(CMAKE_SOURCE_DIR STREQUAL CMAKE_CURRENT_SOURCE_DIR)
  find_program(HLOCC_CLANGXX clang++-22)
  find_program(HLOCC_CLANG clang-22)
  # While pip builds, CXX is always set, to the compiler that built Python.
  if(HLOCC_CLANGXX AND HLOCC_CLANG AND NOT CMAKE_CXX_COMPILER AND (SKBUILD OR NOT DEFINED ENV{CXX}))
    set(CMAKE_CXX_COMPILER ${HLOCC_CLANGXX})
    set(CMAKE_C_COMPILER ${HLOCC_CLANG})
  endif()

  find_program(HLOCC_CCACHE ccache)
  if(HLOCC_CCACHE AND NOT DEFINED CMAKE_CXX_COMPILER_LAUNCHER)
    # ccache passes over files that use a precompiled header unless it is told not to.
    set(CMAKE_CXX_COMPILER_LAUNCHER env
        CCACHE_SLOPPINESS=pch_defines,time_macros,include_file_mtime,include_file_ctime
        ${HLOCC_CCACHE})
  endif()

  if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
  endif()
  set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG" CACHE STRING "Flags of a release build")
  set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
endif()
