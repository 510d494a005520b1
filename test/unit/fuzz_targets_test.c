/* Each fuzz target on its seeds, on a few damaged copies of them, and on the inputs that once broke it. */
#include <fcntl.h>
#include <glob.h>

#include "base/file.h"
#include "fuzz.h"
#include "support/symbols.h"
#include "support/test.h"

#define DAMAGED_COPIES 4

static const struct fuzz_target *target;
static unsigned seed_count;

static void try_seed(const void *bytes, size_t size)
{
    uint8_t *copy = memcpy(malloc(size), bytes, size);
    bool is_read = target->run(copy, size);
    for (unsigned i = 0, seed = seed_count; i < DAMAGED_COPIES; i++) {
        copy[fuzz_choose_spot(target, copy, size, &seed).offset] = (uint8_t)rand_r(&seed);
        target->run(copy, size);
    }
    free(copy);
    if (!is_read)
        fail_msg("seed %u of %s does not get past the headers", seed_count, target->name);
    seed_count++;
}

static void try_target(void **state)
{
    target = *state;
    seed_count = 0;
    fuzz_make_seeds(target, try_seed);
    assert_true(seed_count > 0);

    glob_t findings = {0};
    glob(path_of(FINDINGS "/%s/*", target->name).text, 0, NULL, &findings);
    for (size_t i = 0; i < findings.gl_pathc; i++) {
        size_t size;
        void *bytes = file_read_whole(AT_FDCWD, findings.gl_pathv[i], MIB, &size);
        assert_non_null(bytes);
        target->run(bytes, size);
        free(bytes);
    }
    globfree(&findings);
}

int main(void)
{
    struct CMUnitTest tests[128];
    size_t count = 0;
    for (const struct fuzz_target *each; (each = fuzz_target_at(count)); count++) {
        require(count < ARRAY_LENGTH(tests));
        tests[count] = (struct CMUnitTest){.name = each->name, .test_func = try_target, .initial_state = (void *)each};
    }
    require(count);
    return _cmocka_run_group_tests("fuzz targets", tests, count, NULL, NULL);
}
