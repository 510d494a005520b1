# Compiles the BPF programs into skeletons: one object for the hooks, and one for each runtime that has a walk.bpf.h.

find_program(BPF_COMPILER clang REQUIRED)
# Ubuntu's bpftool on the path only starts the running kernel's, which a container lacks. Any kernel's will do.
file(GLOB kernel_tool_folders /usr/lib/linux-tools/*)
find_program(BPFTOOL bpftool HINTS ${kernel_tool_folders} REQUIRED)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  set(bpf_arch arm64)
else()
  set(bpf_arch x86)
endif()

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

# Makes the header NAME.skel.h, with struct NAME_bpf. Further arguments are the compiler's.
function(add_bpf_skeleton name source)
  set(stem ${GENERATED_DIR}/${name})
  set(source ${PROJECT_SOURCE_DIR}/src/engine/bpf/programs/${source})
  add_custom_command(OUTPUT ${stem}.skel.h BYPRODUCTS ${stem}.debug.o ${stem}.bpf.o
    COMMAND ${BPF_COMPILER} ${bpf_flags} ${ARGN} -MD -MT ${stem}.skel.h -MF ${stem}.d -c ${source} -o ${stem}.debug.o
    # Linking leaves the DWARF behind, which is most of the object.
    COMMAND ${BPFTOOL} gen object ${stem}.bpf.o ${stem}.debug.o
    COMMAND ${BPFTOOL} gen skeleton ${stem}.bpf.o name ${name}_bpf > ${stem}.skel.h
    DEPENDS ${source} DEPFILE ${stem}.d
    COMMENT "Compiling the BPF programs of ${name}" VERBATIM)
  target_sources(quartet_core PRIVATE ${stem}.skel.h)
endfunction()

add_bpf_skeleton(quartet quartet.bpf.c)

file(GLOB runtime_headers CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}/src
  ${PROJECT_SOURCE_DIR}/src/runtime/*/walk.bpf.h)
foreach(header IN LISTS runtime_headers)
  string(REGEX REPLACE "runtime/(.*)/.*" "\\1" name ${header})
  add_bpf_skeleton(${name} runtime.bpf.c "-DRUNTIME_HEADER=\"${header}\"")
  string(APPEND skeleton_includes "#include \"${name}.skel.h\"\n")
  string(APPEND skeleton_rows " X(${name})")
endforeach()
file(CONFIGURE OUTPUT ${GENERATED_DIR}/runtime_skeletons.h
  CONTENT "${skeleton_includes}#define RUNTIME_SKELETONS(X)${skeleton_rows}\n")
