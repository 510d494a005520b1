# Builds the programs that tests profile, into workloads/ of the build folder.
#
#   workload(NAME SOURCE... [MUSL] [SHARED] [STRIP] [LINKER lld] [FLAGS flag...] [LIBRARIES -lname...] [NEEDS name...])
#
# The first source's suffix chooses the language: .c, .cpp, .rs or .go. NAME is the whole file name. FLAGS go to one command
# that compiles and links. NEEDS names other workloads to build first. Where a compiler or linker is missing,
# NAME.unavailable says so, and the tests that ask for NAME are skipped.

set(WORKLOAD_DIR ${PROJECT_BINARY_DIR}/workloads)
file(MAKE_DIRECTORY ${WORKLOAD_DIR})
add_custom_target(workloads)

# Built as distributions build software, whatever flags and sanitizers Quartet itself gets.
set(WORKLOAD_FLAGS -O2 -g -fomit-frame-pointer -pthread -D_GNU_SOURCE -Wall -Wextra -Werror
  -I${CMAKE_CURRENT_LIST_DIR})

function(workload name)
  cmake_parse_arguments(PARSE_ARGV 1 ARG "MUSL;SHARED;STRIP" "LINKER" "FLAGS;LIBRARIES;NEEDS")
  set(output ${WORKLOAD_DIR}/${name})
  set(sources "")
  foreach(source IN LISTS ARG_UNPARSED_ARGUMENTS)
    get_filename_component(source ${source} ABSOLUTE)
    list(APPEND sources ${source})
  endforeach()
  list(GET sources 0 first)

  set(flags ${WORKLOAD_FLAGS})
  set(output_flags -o ${output})
  if(first MATCHES "\\.rs$")
    set(tools rustc)
    set(flags --edition=2021 -O -g -Dwarnings)
  elseif(first MATCHES "\\.go$")
    set(tools go)
    set(flags build -o ${output})
    set(output_flags "")
  elseif(first MATCHES "\\.cpp$")
    set(tools g++)
    list(APPEND flags -std=c++17)
  elseif(ARG_MUSL)
    set(tools musl-gcc)
  elseif(CMAKE_CROSSCOMPILING)
    get_filename_component(tools ${CMAKE_C_COMPILER} NAME)
  else()
    set(tools gcc)
  endif()
  if(ARG_LINKER)
    list(APPEND tools ld.${ARG_LINKER})
    list(APPEND flags -fuse-ld=${ARG_LINKER})
  endif()
  if(ARG_SHARED)
    list(APPEND flags -shared -fPIC)
  endif()
  if(ARG_STRIP)
    list(APPEND flags -s)
  endif()

  foreach(tool IN LISTS tools)
    find_program(WORKLOAD_TOOL_${tool} ${tool})
    if(NOT WORKLOAD_TOOL_${tool})
      file(WRITE ${output}.unavailable "needs ${tool}\n")
      return()
    endif()
  endforeach()
  file(REMOVE ${output}.unavailable)

  list(GET tools 0 compiler)
  list(TRANSFORM ARG_NEEDS PREPEND ${WORKLOAD_DIR}/)
  file(GLOB headers ${CMAKE_CURRENT_SOURCE_DIR}/*.h ${CMAKE_CURRENT_SOURCE_DIR}/*/*.h)
  add_custom_command(OUTPUT ${output}
    COMMAND ${WORKLOAD_TOOL_${compiler}} ${flags} ${ARG_FLAGS} ${sources} ${output_flags} ${ARG_LIBRARIES}
    DEPENDS ${sources} ${headers} ${ARG_NEEDS}
    WORKING_DIRECTORY ${WORKLOAD_DIR}
    COMMENT "Building workload ${name}"
    VERBATIM)
  add_custom_target(workload_${name} DEPENDS ${output})
  add_dependencies(workloads workload_${name})
endfunction()
