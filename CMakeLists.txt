cmake_minimum_required(VERSION 3.22)
project(quartet VERSION 0.2.0 DESCRIPTION "A continuous profiler for Linux" LANGUAGES C)

option(QUARTET_TESTS "Build the unit tests and the workloads" ON)
set(QUARTET_SANITIZE "" CACHE STRING "Sanitizers to build with, as -fsanitize takes them")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "" FORCE)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS ON)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

include(GNUInstallDirs)
include(cmake/dependencies.cmake)
include(cmake/core.cmake)

# Each part adds its own generated sources and targets.
file(GLOB parts CONFIGURE_DEPENDS cmake/parts/*.cmake)
foreach(part IN LISTS parts)
  include(${part})
endforeach()
include(cmake/install.cmake)
include(cmake/package.cmake)

if(QUARTET_TESTS)
  enable_testing()
  add_subdirectory(test)
endif()
