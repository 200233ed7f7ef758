cmake_minimum_required(VERSION 3.22)
project(classify_example C)

# An installed hlocc, or with -DHLOCC_REPOSITORY=URL one that is built along with this project.
if(HLOCC_REPOSITORY)
  include(FetchContent)
  FetchContent_Declare(hlocc GIT_REPOSITORY ${HLOCC_REPOSITORY} GIT_TAG main)
  FetchContent_MakeAvailable(hlocc)
else()
  find_package(hlocc REQUIRED)
endif()

hlocc_add_library(classify SOURCES ../classify.hlo)

add_executable(example ../main.c)
target_link_libraries(example PRIVATE classify hlocc::runtime)
