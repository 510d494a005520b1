/* Looks from outside like a program with mimalloc linked in under its own names, as Rust's crate has it. After a line
 * on standard input it takes memory from that and from malloc. */
#include <sys/mman.h>

#include "workload.h"

#define BYTES (64 << 20)

static char *volatile kept;

NAMED void *mi_malloc_aligned(size_t bytes);

NAMED void *mi_malloc_aligned(size_t bytes)
{
    char *block = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (block == MAP_FAILED)
        fputs("mimalloc: error: unable to allocate memory\n", stderr);
    return block;
}

int main(void)
{
    setvbuf(stdout, NULL, _IOLBF, 0);
    puts("ready");
    getchar();
    kept = mi_malloc_aligned(BYTES);
    madvise(kept, BYTES, MADV_NOHUGEPAGE);
    for (size_t i = 0; i < BYTES; i += 4096)
        kept[i] = 1;
    kept = malloc(BYTES);
    puts("finished");
    getchar();
    return 0;
}
