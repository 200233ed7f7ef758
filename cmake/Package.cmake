# The installation and the packages.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)
set(package_dir ${CMAKE_CURRENT_LIST_DIR}/package)
set(generated ${PROJECT_BINARY_DIR}/package)
set(cmake_destination ${CMAKE_INSTALL_LIBDIR}/cmake/hlocc)

configure_package_config_file(
  ${package_dir}/hloccConfig.cmake.in ${generated}/hloccConfig.cmake
  INSTALL_DESTINATION ${cmake_destination}
  PATH_VARS CMAKE_INSTALL_BINDIR CMAKE_INSTALL_LIBDIR CMAKE_INSTALL_INCLUDEDIR CMAKE_INSTALL_DATADIR)
# The compiler serves builds for any architecture.
write_basic_package_version_file(${generated}/hloccConfigVersion.cmake
                                 COMPATIBILITY SameMinorVersion ARCH_INDEPENDENT)
file(RELATIVE_PATH pkgconfig_to_prefix /${CMAKE_INSTALL_LIBDIR}/pkgconfig /)
configure_file(${package_dir}/hlocc.pc.in ${generated}/hlocc.pc @ONLY)
add_custom_command(
  OUTPUT ${generated}/hlocc.1
  COMMAND ${CMAKE_COMMAND} -DHLOCC=$<TARGET_FILE:hlocc> -DVERSION=${PROJECT_VERSION}
          -DOUTPUT=${generated}/hlocc.1 -P ${package_dir}/WriteManPage.cmake
  DEPENDS hlocc ${package_dir}/WriteManPage.cmake)
add_custom_target(hlocc_man ALL DEPENDS ${generated}/hlocc.1)

install(TARGETS hlocc hlocc_gpu_sim_shared hlocc_runtime)
if(TARGET hlocc_mpi)
  install(TARGETS hlocc_mpi)
  install(FILES targets/collectives/hlocc_mpi.h TYPE INCLUDE)
endif()
install(PROGRAMS scripts/to_hlo.py TYPE BIN)
install(FILES ${hlocc_runtime_dir}/hlocc_runtime.h TYPE INCLUDE)
install(DIRECTORY ${hlocc_runtime_dir} DESTINATION ${CMAKE_INSTALL_DATADIR}/hlocc)
install(FILES lib/support/cgroup.h DESTINATION ${CMAKE_INSTALL_DATADIR}/hlocc/runtime/lib/support)
install(FILES ${generated}/hloccConfig.cmake ${generated}/hloccConfigVersion.cmake
              ${package_dir}/HloccAddLibrary.cmake DESTINATION ${cmake_destination})
install(FILES ${generated}/hlocc.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
install(FILES THIRD_PARTY_NOTICES.md TYPE DOC)
# A wheel has the above inside its Python package, with the libraries that Python loads.
if(SKBUILD)
  install(TARGETS hlocc_shared hlocc_pool)
  return()
endif()

install(FILES ${generated}/hlocc.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
install(FILES ${package_dir}/completion.bash RENAME hlocc
        DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
install(DIRECTORY docs/ TYPE DOC USE_SOURCE_PERMISSIONS PATTERN __pycache__ EXCLUDE)

# The C++ library, and the headers that it takes to parse, rewrite, compile and run a module, with
# those that they include.
get_property(libraries GLOBAL PROPERTY hlocc_libraries)
install(TARGETS ${libraries} hlocc_routines DESTINATION ${CMAKE_INSTALL_LIBDIR}/hlocc)
set(pending lib/compiler/compiler.h lib/compiler/dump.h lib/compiler/pipeline.h lib/io/array_file.h
    lib/io/binding.h lib/ir/rewrite.h lib/ir/verifier.h lib/support/diagnostic.h lib/text/parser.h
    lib/text/printer.h targets/codegen/llvm_compiler.h targets/cpu/cpu_compiler.h
    targets/gpu/gpu_compiler.h targets/registry.h targets/execution/several_devices.h
    lib/support/containment.h lib/support/remedy.h lib/read/read_module.h)
set(public_headers)
while(pending)
  list(POP_BACK pending header)
  if(NOT header IN_LIST public_headers)
    list(APPEND public_headers ${header})
    cmake_path(GET header PARENT_PATH folder)
    install(FILES ${header} DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/hlocc/${folder})
    file(STRINGS ${header} included REGEX "^#include \"")
    list(TRANSFORM included REPLACE "^#include \"([^\"]+)\".*" "\\1")
    list(APPEND pending ${included})
  endif()
endwhile()
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${public_headers})

set(CPACK_GENERATOR TGZ DEB)
set(CPACK_SYSTEM_NAME ${CMAKE_SYSTEM_NAME}-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "A compiler from XLA's HLO text to self-contained native code")
set(CPACK_PACKAGE_CONTACT "The hlocc authors")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
# Not derived from the files, which would make MPI a requirement. The program needs the C library
# that it was built with, or a later one.
execute_process(COMMAND getconf GNU_LIBC_VERSION OUTPUT_VARIABLE libc ERROR_QUIET)
string(REGEX MATCH "[0-9.]+" libc "${libc}")
set(CPACK_DEBIAN_PACKAGE_DEPENDS "libc6 (>= ${libc})")
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "gcc | c-compiler")
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "libopenblas0 | liblapack3, graphviz, libopenmpi3, python3")
include(CPack)
