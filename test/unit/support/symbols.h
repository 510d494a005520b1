/* For the ELF and symbol tests: their programs, the tools that give the truth, and a symbolizer to ask. */
#pragma once

#include <stdio.h>

#include "support/test.h"
#include "symbol/symbolizer.h"

#define TEST_PATH_BYTES 512

struct test_path {
    char text[TEST_PATH_BYTES];
};

struct test_path path_of(const char *format, ...) PRINTF_LIKE(1, 2);
/* Skips the test if the program was not built. */
struct test_path fixture(const char *name);
/* Says so if it was not. */
bool has_fixture(const char *name);
/* The file of a library that this program has loaded, such as "libc.so.6". */
struct test_path loaded_library(const char *name);

/* Runs a shell command, which must succeed, and gives its output to read and to fclose. */
FILE *tool_output(const char *format, ...) PRINTF_LIKE(1, 2);
#define tool_run(...) fclose(tool_output(__VA_ARGS__))
/* Splits the next line at blanks. Gives the number of words, or -1 at the end. */
struct words {
    char line[8192];
    char *at[16];
};
int read_words(FILE *input, struct words *words);
uint64_t from_hex(const char *text);

/* A symbol's address and size according to nm. */
struct elf_range nm_symbol(const char *path, const char *name);

struct elf_file *open_elf(const char *path);
void *read_whole_file(const char *path, size_t *size);
/* Changes `count` bytes of the range, in a way that the seed fixes. */
void damage(uint8_t *bytes, struct elf_range range, unsigned seed, int count);

/* `count` addresses spread over the range, or all of them if it has fewer. Sets `count`. */
uint64_t *spread_addresses(struct elf_range range, size_t *count);

struct test_symbolizer {
    struct symbolizer *symbolizer;
    struct profiler_counters counters;
    struct log *log;
    int messages;
    char last_message[1200];
};

void test_symbolizer_start(struct test_symbolizer *test, size_t max_bytes, const char *debuginfod_urls);
void test_symbolizer_stop(struct test_symbolizer *test);
/* The file at `path` below `root`, or in our own root with no target's root if that is NULL. */
struct code_source *test_source(struct test_symbolizer *test, const char *root, const char *path);

/* What one address is called. */
struct naming {
    size_t line_count;
    char function[1024]; /* these three are the outermost line's */
    char system_name[1024];
    char file[1024];
};

struct naming name_address(struct code_source *source, uint64_t address);
/* Checks that each address is visited once and named, and gives how many had inlined frames. */
size_t name_all(struct code_source *source, const uint64_t *addresses, size_t count);

#define assert_named(source, address, expected)                \
    do {                                                       \
        struct naming naming_ = name_address(source, address); \
        assert_string_equal(naming_.function, expected);       \
    } while (0)
