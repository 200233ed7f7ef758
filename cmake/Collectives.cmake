# The engines behind `hlocc_collectives`: threads, in hlocc itself, and MPI, in libhlocc_mpi.so.
# hlocc loads that only when asked to, so it builds and starts without MPI.
set(engines ${PROJECT_SOURCE_DIR}/targets/collectives)
add_library(hlocc_request OBJECT ${engines}/request.c)
set_target_properties(hlocc_request PROPERTIES C_STANDARD 99 POSITION_INDEPENDENT_CODE ON
                      C_VISIBILITY_PRESET hidden)
target_compile_options(hlocc_request PUBLIC -Wall -Wextra ${hlocc_guest_flags})
target_include_directories(hlocc_request PUBLIC ${hlocc_runtime_dir})

target_sources(hlocc_collectives PRIVATE $<TARGET_OBJECTS:hlocc_request>)
target_include_directories(hlocc_collectives PUBLIC ${hlocc_runtime_dir})

option(HLOCC_WITH_MPI "Build libhlocc_mpi.so if MPI is installed" ON)
if(HLOCC_WITH_MPI)
  find_package(MPI QUIET COMPONENTS C)
endif()
if(HLOCC_WITH_MPI AND MPI_C_FOUND)
  add_library(hlocc_mpi SHARED ${engines}/mpi.c ${engines}/deadline.c)
  target_link_libraries(hlocc_mpi PRIVATE hlocc_request MPI::MPI_C Threads::Threads)
  add_dependencies(hlocc_collectives hlocc_mpi)
endif()
