/* What a fuzz target is, and what all of them use. One thread. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/macros.h"

typedef void seed_taker(const void *bytes, size_t size);

struct fuzz_target {
    const char *name;
    /* True if the input got past the headers. Each seed must, so that a target cannot go stale unnoticed. */
    bool (*run)(const uint8_t *bytes, size_t size);
    void (*make_seeds)(seed_taker *take); /* or NULL */
    const char *const *texts;             /* more seeds, or NULL */
    /* For inputs that are full of offsets, which an insertion would break all at once. */
    bool keeps_layout;
    const char *const *sections; /* if such an input is ELF: how the names of those that matter begin */
};

#define TEXTS(...) ((const char *const[]){__VA_ARGS__, NULL})

/* The linker gathers the targets. */
#define FUZZ_TARGET(target, ...)                                                             \
    static const struct fuzz_target target##_target = {.name = #target, .run = __VA_ARGS__}; \
    __attribute__((used, section("fuzz_targets"))) static const struct fuzz_target *target##_entry = &target##_target

/* NULL past the last. */
const struct fuzz_target *fuzz_target_at(size_t index);
void fuzz_make_seeds(const struct fuzz_target *target, seed_taker *take);

/* A few bytes that are worth changing in an input that keeps its layout. `size` is not 0. */
struct fuzz_spot {
    size_t offset;
    size_t size;
};
struct fuzz_spot fuzz_choose_spot(const struct fuzz_target *target, const uint8_t *bytes, size_t size, unsigned *seed);

_Noreturn void fuzz_fail(const char *file, int line, const char *condition);
#define require(condition) ((condition) ? (void)0 : fuzz_fail(__FILE__, __LINE__, #condition))

/* Of a call's result: whether it succeeded. A failure has to say why. */
bool fuzz_succeeded(bool succeeded, const struct error *error);
/* Reads all of a text, for the sanitizers to see. Accepts NULL. */
void fuzz_read_text(const char *text);
void fuzz_require_clean(const char *text);
/* A terminated copy without room to spare. The caller frees it. */
char *fuzz_text(const uint8_t *bytes, size_t size);
/* A file without a name. */
int fuzz_file(const void *bytes, size_t size);
/* The only place where a target may write. It is removed at the exit. */
const char *fuzz_folder(void);
