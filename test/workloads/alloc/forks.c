/* alloc_forks: children and grandchildren make the same allocations, and each prints which of them were sampled. */
#include <sys/wait.h>

#include "blocks.h"

static void allocate_and_print(void)
{
    for (int i = 0; i < 200; i++)
        checked(malloc(100 * KIB));
    struct table_sum sum = sum_table();
    printf("sampled %llx %llx\n", (unsigned long long)sum.addresses, (unsigned long long)sum.ids);
    fflush(stdout);
}

static void fork_family(int generations)
{
    for (int child = 0; generations > 0 && child < 3; child++) {
        if (fork() == 0) {
            fork_family(generations - 1);
            _exit(0);
        }
        int status;
        REQUIRE(wait(&status) > 0 && status == 0);
    }
    allocate_and_print();
}

int main(void)
{
    free(checked(malloc(1)));
    fork_family(2);
    return 0;
}
