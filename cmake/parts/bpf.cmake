# Compiles the BPF programs and embeds them in the library.

find_program(BPF_COMPILER clang REQUIRED)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  set(bpf_arch arm64)
else()
  set(bpf_arch x86)
endif()

set(bpf_source ${PROJECT_SOURCE_DIR}/src/engine/bpf/programs/quartet.bpf.c)
set(bpf_object ${GENERATED_DIR}/quartet.bpf.o)
# The system call numbers are those of the machine that is built for.
set(bpf_flags -target bpf -mcpu=v3 -std=gnu11 -O2 -g -ffreestanding -Wall -Wextra -Werror -D__TARGET_ARCH_${bpf_arch}
  -ffile-prefix-map=${PROJECT_SOURCE_DIR}/= -I${PROJECT_SOURCE_DIR}/src)
foreach(folder IN LISTS CMAKE_C_IMPLICIT_INCLUDE_DIRECTORIES LIBRARIES_INCLUDE_DIRS)
  if(NOT folder MATCHES "/lib/(gcc|clang|llvm)[^ ]*/include$" OR folder MATCHES "-linux-gnu/include$")
    list(APPEND bpf_flags -idirafter ${folder})
  endif()
endforeach()
string(REPLACE ";" "\n" bpf_flag_lines "${bpf_flags}")
file(WRITE ${GENERATED_DIR}/bpf_flags.txt "${bpf_flag_lines}\n") # for the linter

add_custom_command(OUTPUT ${bpf_object}
  COMMAND ${BPF_COMPILER} ${bpf_flags} -MD -MF ${bpf_object}.d -c ${bpf_source} -o ${bpf_object}
  DEPENDS ${bpf_source} DEPFILE ${bpf_object}.d
  COMMENT "Compiling the BPF programs" VERBATIM)
set_source_files_properties(${PROJECT_SOURCE_DIR}/src/engine/bpf/object.c PROPERTIES
  OBJECT_DEPENDS ${bpf_object} COMPILE_DEFINITIONS BPF_OBJECT_PATH="${bpf_object}")
