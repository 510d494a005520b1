# libquartet.so and libquartet.a. Both come from one object in which only quartet_* is global, so that no name inside
# can clash with a host's, even in a static link.

set(library_object ${GENERATED_DIR}/libquartet.o)
set(library_exports ${PROJECT_SOURCE_DIR}/src/library/exports.map)
add_custom_command(OUTPUT ${library_object}
  COMMAND ${CMAKE_LINKER} -r -u quartet_new -u quartet_batch_hold -o ${library_object}
    $<TARGET_FILE:quartet_core> ${IBERTY_LIBRARY}
  COMMAND ${CMAKE_OBJCOPY} --wildcard --keep-global-symbol=quartet_* ${library_object}
  DEPENDS quartet_core
  VERBATIM)
add_custom_target(library_object DEPENDS ${library_object})

add_library(quartet_shared SHARED ${library_object})
add_library(quartet_static STATIC ${library_object})
foreach(library IN ITEMS quartet_shared quartet_static)
  add_dependencies(${library} library_object)
  target_include_directories(${library} INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
  target_link_libraries(${library} PRIVATE quartet_flags PkgConfig::LIBRARIES Threads::Threads m ${CMAKE_DL_LIBS})
  set_target_properties(${library} PROPERTIES OUTPUT_NAME quartet LINKER_LANGUAGE C)
endforeach()
# nodelete: a thread that a stalled file system holds may return long after the profiler was freed.
target_link_options(quartet_shared PRIVATE LINKER:--version-script=${library_exports},-z,nodelete)
if(NOT QUARTET_SANITIZE)
  target_link_options(quartet_shared PRIVATE LINKER:-z,defs)
endif()
set_target_properties(quartet_shared PROPERTIES SOVERSION 1 VERSION 1.0.0 LINK_DEPENDS ${library_exports})

if(QUARTET_TESTS)
  foreach(form IN ITEMS shared static)
    add_executable(profile_self_${form} examples/profile_self.c)
    target_link_libraries(profile_self_${form} PRIVATE quartet_${form} quartet_flags)
    set_target_properties(profile_self_${form} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/examples)
  endforeach()
endif()
