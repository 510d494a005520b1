find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(LIBRARIES REQUIRED IMPORTED_TARGET
  jansson
  libbpf>=1.1
  libelf
  liblzma
  libprotobuf-c
  libseccomp>=2.5
  libxxhash
  libzstd
  zlib
)
find_library(IBERTY_LIBRARY NAMES iberty_pic iberty REQUIRED)
# Loaded at run time, when an option needs them; the build takes only their headers.
pkg_check_modules(LATE_LIBRARIES REQUIRED libcurl libmicrohttpd>=0.9.71)
include_directories(SYSTEM ${LATE_LIBRARIES_INCLUDE_DIRS})
# Only its list of DWARF's constants is used; libdw is not linked.
find_path(DWARF_INCLUDE_DIR dwarf.h REQUIRED)
include_directories(SYSTEM ${DWARF_INCLUDE_DIR})
