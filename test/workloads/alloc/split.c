/* alloc_split SCALE_MIB: allocates blocks far below, near and above the sampling interval, and prints the bytes of each
 * function. Each allocates about SCALE_MIB in all. The blocks that it keeps are untouched, so they take little memory.
 */
#include "blocks.h"

#define ROUNDS 100

static size_t round_bytes;

INLINED struct usage allocate(size_t least, size_t spread, unsigned keep_one_in)
{
    struct usage usage = {0};
    uint64_t random = least;
    for (int round = 1; round <= ROUNDS; round++) {
        while (usage.bytes < round * round_bytes) {
            random = random * 6364136223846793005 + 1442695040888963407;
            size_t size = least + (random >> 33) % spread;
            void *block = checked(malloc(size));
            usage.objects++;
            usage.bytes += size;
            if (keep_one_in && usage.objects % keep_one_in == 0) {
                usage.live_objects++;
                usage.live_bytes += size;
            } else {
                free(block);
            }
        }
        sleep_ns(4 * MS); /* so that the work spans several windows */
    }
    return usage;
}

static NAMED struct usage churn_small(void)
{
    return allocate(200, 400, 0);
}

static NAMED struct usage churn_medium(void)
{
    return allocate(8 * KIB, 64 * KIB, 0);
}

static NAMED struct usage keep_half_of_large(void)
{
    return allocate(200 * KIB, 600 * KIB, 2);
}

static NAMED struct usage keep_few_of_huge(void)
{
    return allocate(2 * MIB, 20 * MIB, 5);
}

int main(int argc, char **argv)
{
    round_bytes = number_argument(argc, argv, 1) * MIB / ROUNDS;
    print_figure("interval_bytes", &sampler_state ? sampler_state.interval_bytes : 0);
    PRINT_USAGE(churn_small);
    PRINT_USAGE(churn_medium);
    PRINT_USAGE(keep_half_of_large);
    PRINT_USAGE(keep_few_of_huge);
    return 0;
}
