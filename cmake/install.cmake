# What `cmake --install` puts in place. Nothing in it names the prefix, so an installation can be moved.

include(CMakePackageConfigHelpers)

set_target_properties(quartet_shared PROPERTIES EXPORT_NAME quartet)
set_target_properties(quartet_alloc PROPERTIES EXPORT_NAME alloc)
install(TARGETS quartet quartet_static)
install(TARGETS quartet_shared EXPORT Quartet INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(TARGETS quartet_alloc EXPORT Quartet LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR}/quartet)
install(FILES include/quartet.h TYPE INCLUDE)
install(DIRECTORY docs/ examples TYPE DOC)
install(FILES deploy/inject.conf TYPE DOC)
install(FILES deploy/quartet.service DESTINATION lib/systemd/system)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/Quartet)
install(EXPORT Quartet NAMESPACE Quartet:: FILE QuartetConfig.cmake DESTINATION ${package_folder})
write_basic_package_version_file(${GENERATED_DIR}/QuartetConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${GENERATED_DIR}/QuartetConfigVersion.cmake DESTINATION ${package_folder})

# Libs.private, since Requires.private would make every user install those libraries' headers.
file(RELATIVE_PATH headers_from_libraries ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
list(TRANSFORM LIBRARIES_LIBRARIES PREPEND -l OUTPUT_VARIABLE private_libraries)
list(JOIN private_libraries " " private_libraries)
configure_file(cmake/quartet.pc.in ${GENERATED_DIR}/quartet.pc @ONLY)
install(FILES ${GENERATED_DIR}/quartet.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

if(CMAKE_CROSSCOMPILING AND NOT CMAKE_CROSSCOMPILING_EMULATOR)
  message(WARNING "The manual page and the completions are left out: no emulator can run the program that writes them")
  return()
endif()

function(install_generated kind folder name)
  set(output ${GENERATED_DIR}/${kind}/${name})
  file(MAKE_DIRECTORY ${GENERATED_DIR}/${kind})
  add_custom_command(OUTPUT ${output} COMMAND quartet --generate ${kind} > ${output} DEPENDS quartet VERBATIM)
  add_custom_target(generate_${kind} ALL DEPENDS ${output})
  install(FILES ${output} DESTINATION ${folder})
endfunction()

# Below /usr, Debian's zsh looks in a folder of its own. The prefix is known only when installing.
install(CODE [[
  set(zsh_folder site-functions)
  if(CMAKE_INSTALL_PREFIX MATCHES "/usr/?$" AND EXISTS /etc/debian_version)
    set(zsh_folder vendor-completions)
  endif()
]])
install_generated(man ${CMAKE_INSTALL_MANDIR}/man1 quartet.1)
install_generated(bash ${CMAKE_INSTALL_DATADIR}/bash-completion/completions quartet)
install_generated(zsh "${CMAKE_INSTALL_DATADIR}/zsh/\${zsh_folder}" _quartet)
install_generated(fish ${CMAKE_INSTALL_DATADIR}/fish/vendor_completions.d quartet.fish)
