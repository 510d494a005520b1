/* How to run this program again. Where it was started as an operand of the dynamic loader, /proc/self/exe is that
 * loader. */
#pragma once

#include <limits.h>
#include <stddef.h>

#define OWN_PROGRAM_MAX_WORDS 4

struct own_program {
    char path[PATH_MAX];
    char loader[PATH_MAX];       /* or "" */
    char library_path[PATH_MAX]; /* what the loader was given as --library-path, or "" */
};

/* 0, or -1 with errno. */
int own_program_find(struct own_program *program);

/* Sets the words that come before the program's own arguments, and returns their number. They point into `program`. */
size_t own_program_command(struct own_program *program, char *words[static OWN_PROGRAM_MAX_WORDS]);
