/* An ELF executable or library that a target controls. It is read with pread and never mapped, so a file that shrinks
 * costs an error and not a SIGBUS. Its contents never change; thread-safe. */
#pragma once

#include <elf.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/stat.h>

#include "base/error.h"

/* Room for any build id in hexadecimal. */
#define ELF_BUILD_ID_BYTES 129

struct elf_file;

/* A key that is equal for files that are the same, within this process. A target cannot foresee it. */
struct elf_identity {
    uint64_t low;
    uint64_t high;
};

/* A section or segment. */
struct elf_range {
    uint64_t address; /* as linked */
    uint64_t offset;
    uint64_t size;
};

/* Takes the descriptor of a regular file, also on failure. A malformed or foreign file gives the code ENOEXEC. */
struct elf_file *elf_file_open(int fd, struct error *error);
/* The same for a file that is never run, such as debug information: it needs no segments, and may be for any machine.
 */
struct elf_file *elf_file_open_data(int fd, struct error *error);
/* For an image that has no file, such as the vDSO. Copies the bytes. */
struct elf_file *elf_file_from_memory(const void *bytes, size_t size, struct error *error);
struct elf_file *elf_file_hold(struct elf_file *file);
void elf_file_release(struct elf_file *file); /* accepts NULL */

struct elf_identity elf_file_identity(const struct elf_file *file);
/* Whether both are one inode, also below different overlays; equal contents are not enough. Either may be NULL. */
bool elf_file_is_same(const struct elf_file *left, const struct elf_file *right);
const char *elf_file_build_id(const struct elf_file *file); /* hexadecimal, or "" */
uint64_t elf_file_entry(const struct elf_file *file);
uint16_t elf_file_machine(const struct elf_file *file);
uint64_t elf_file_size(const struct elf_file *file);
int elf_file_fd(const struct elf_file *file);       /* the file's own, until a swap; -1 for an image in memory */
size_t elf_file_bytes(const struct elf_file *file); /* the memory that it holds */

/* Whether the file was rewritten in place since it was opened. Reads of such a file fail. */
bool elf_file_changed(const struct elf_file *file);
/* Whether all that shows of the change is that an overlay has copied the file, as it does for chmod too. */
bool elf_file_was_copied_up(const struct elf_file *file);
/* As safe_file_status. */
int elf_file_status(const struct elf_file *file, struct stat *status);
/* Makes `file` read from the descriptor of `twin`, which no other thread may be using, and gives that the old one.
 * False if either is NULL, if they are not the same file, or if a slow read is under way. */
bool elf_file_swap_copies(struct elf_file *file, struct elf_file *twin);

/* Only a section whose bytes are in the file. */
bool elf_file_section(const struct elf_file *file, const char *name, struct elf_range *range);
/* The same as headers, or NULL. */
const Elf64_Shdr *elf_file_section_named(const struct elf_file *file, const char *name);
const Elf64_Shdr *elf_file_section_at(const struct elf_file *file, size_t index);
/* NULL past the last. The section's bytes may be missing. */
const Elf64_Shdr *elf_file_section_header(const struct elf_file *file, size_t index);
/* The first program header of this PT_ type. */
bool elf_file_segment(const struct elf_file *file, uint32_t type, struct elf_range *range);
const Elf64_Phdr *elf_file_segment_header(const struct elf_file *file, uint32_t type); /* or NULL */
/* From the first executable segment to the end of the last. */
struct elf_range elf_file_code(const struct elf_file *file);
/* Whether a loaded segment covers the address, .bss included. */
bool elf_file_covers(const struct elf_file *file, uint64_t address);
bool elf_file_offset_of(const struct elf_file *file, uint64_t address, uint64_t *offset);
/* From the address to the end of what its segment has in the file. */
bool elf_file_range_from(const struct elf_file *file, uint64_t address, struct elf_range *range);

/* For an executable mapping of `size` bytes of the file from `offset` at `start`: run-time minus linked address. */
bool elf_file_load_bias(const struct elf_file *file, uint64_t start, uint64_t size, uint64_t offset, uint64_t *bias);

/* Both give -1 and set errno on failure. */
int elf_file_read(const struct elf_file *file, uint64_t offset, void *bytes, size_t count);
int elf_file_read_address(const struct elf_file *file, uint64_t address, void *bytes, size_t count);
/* Of bytes that the file has. What was worked out while this grew may be incomplete, and is not to be kept. */
unsigned elf_file_failed_reads(const struct elf_file *file);

/* A symbol that the file defines and exports. Costs a few reads, through the file's hash table. */
bool elf_file_find_export(const struct elf_file *file, const char *name, struct elf_range *symbol);
/* The same for any defined symbol; reads through .symtab, so callers keep the answer. */
bool elf_file_find_symbol(const struct elf_file *file, const char *name, struct elf_range *symbol);
/* Whether it would find any of a few names. */
bool elf_file_defines_any(const struct elf_file *file, const char *const *names, size_t count);
/* Whether .dynstr has the name, as it does for an import. Reads through it. */
bool elf_file_names_dynamic_symbol(const struct elf_file *file, const char *name);
