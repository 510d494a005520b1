/* Runs the target that FUZZ_TARGET names, after writing its seeds to the folder FUZZ_SEEDS. Without a name, it lists
 * the targets. */
#include <stdio.h>

#include "fuzz.h"
#include "support/made_batch.h"

int LLVMFuzzerInitialize(int *count, char ***arguments);
int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);
size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t size, size_t max_size, unsigned seed);
size_t LLVMFuzzerMutate(uint8_t *bytes, size_t size, size_t max_size);

static const struct fuzz_target *target;

static void write_seed(const void *bytes, size_t size)
{
    static unsigned count;
    char name[32];
    snprintf(name, sizeof(name), "seed-%u", count++);
    made_file(getenv("FUZZ_SEEDS"), name, bytes, size);
}

int LLVMFuzzerInitialize(int *count UNUSED, char ***arguments UNUSED)
{
    const char *name = getenv("FUZZ_TARGET");
    for (size_t i = 0; (target = fuzz_target_at(i)) && !(name && strcmp(target->name, name) == 0); i++) {
        if (!name)
            puts(target->name);
    }
    if (!target && name)
        fprintf(stderr, "no fuzz target is called %s\n", name);
    if (!target)
        exit(name ? 2 : 0);
    if (getenv("FUZZ_SEEDS"))
        fuzz_make_seeds(target, write_seed);
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    target->run(bytes, size);
    return 0;
}

size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t size, size_t max_size, unsigned seed)
{
    if (!target->keeps_layout || !size || rand_r(&seed) % 32 == 0)
        return LLVMFuzzerMutate(bytes, size, max_size);
    struct fuzz_spot spot = fuzz_choose_spot(target, bytes, size, &seed);
    /* Sums overflow at the ends of a type's range, which random bytes seldom hit. */
    static const uint64_t edges[] = {0, UINT64_MAX, INT64_MAX, 1ULL << 63, INT32_MAX, 1U << 31, UINT64_MAX - 7};
    if (spot.size >= sizeof(*edges) && rand_r(&seed) % 8 == 0)
        memcpy(bytes + spot.offset / 4 * 4, &edges[rand_r(&seed) % ARRAY_LENGTH(edges)], rand_r(&seed) % 2 ? 8 : 4);
    else
        LLVMFuzzerMutate(bytes + spot.offset, spot.size, spot.size);
    return size;
}
