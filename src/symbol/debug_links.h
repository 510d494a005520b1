/* What a file says about its debug files. The parser reads it, and the agent checks it before it makes paths and URLs
 * of it. Thread-safe. */
#pragma once

#include <limits.h>

#include "elf/elf_file.h"

/* A text is "" where the file has none. */
struct debug_links {
    char separate_name[NAME_MAX + 1]; /* from .gnu_debuglink, without a folder */
    uint32_t checksum;                /* of that file */
    bool has_checksum;
    char supplement_id[ELF_BUILD_ID_BYTES]; /* from .gnu_debugaltlink, in hexadecimal */
    char supplement_path[PATH_MAX];
};

/* These two give 0, or -1 with errno as parser_ask sets it. */

/* Leaves no links on failure. */
int debug_links_read(const struct elf_file *file, struct debug_links *links);
/* Reads the file whole; E2BIG for one over 1 GiB. */
int debug_links_checksum(const struct elf_file *file, uint32_t *checksum);
