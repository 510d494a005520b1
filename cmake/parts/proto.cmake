# Compiles each proto/NAME.proto; include the result as "proto/NAME.pb-c.h".

find_program(PROTOC_C protoc-c REQUIRED)
file(MAKE_DIRECTORY ${GENERATED_DIR}/proto)
file(GLOB proto_files CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/proto/*.proto)
foreach(proto IN LISTS proto_files)
  get_filename_component(name ${proto} NAME_WE)
  set(outputs ${GENERATED_DIR}/proto/${name}.pb-c.c ${GENERATED_DIR}/proto/${name}.pb-c.h)
  add_custom_command(OUTPUT ${outputs}
    COMMAND ${PROTOC_C} --proto_path=${PROJECT_SOURCE_DIR}/proto --c_out=${GENERATED_DIR}/proto ${proto}
    DEPENDS ${proto} VERBATIM)
  target_sources(quartet_core PRIVATE ${outputs})
endforeach()
