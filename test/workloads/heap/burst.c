/* burst BLOCKS: after a line on standard input, takes that many blocks at once from call sites that have not run
 * before, prints each one's bytes and waits for another line. The two callers have their frames at one address, and
 * only a return address pages away tells them apart. */
#include "workload.h"

#define BLOCK_BYTES (4 << 20) /* so nearly each is sampled */

static void *volatile kept;

static NAMED void take_block(int number)
{
    volatile uintptr_t changing[512];
    for (int i = 0; i < 512; i += 32)
        changing[i] = i % 64 ? (uintptr_t)kept : (uintptr_t)number * 0x9e3779b97f4a7c15;
    kept = malloc(BLOCK_BYTES);
    changing[0] = changing[1];
}

static NAMED void for_left(int number)
{
    take_block(number);
    KEEP_FRAME();
}

static NAMED void for_right(int number)
{
    take_block(number + 1);
    KEEP_FRAME();
}

int main(int argc, char **argv)
{
    int blocks = (int)number_argument(argc, argv, 1) / 3 * 3;
    setvbuf(stdout, NULL, _IOLBF, 0);
    puts("ready");
    getchar();
    for (int i = 0; i < blocks; i++)
        (i % 3 ? for_left : for_right)(i);
    printf("for_left %lld\nfor_right %lld\nfinished\n", 2LL * blocks / 3 * BLOCK_BYTES, 1LL * blocks / 3 * BLOCK_BYTES);
    getchar();
    return 0;
}
