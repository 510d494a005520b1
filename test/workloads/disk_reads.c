/* disk_reads FILE MS: reads a file past the page cache for that long. Prints nothing where that cannot be done. */
#include "thread_times.h"

#define BLOCK_BYTES (8 << 20)

static _Alignas(4096) char block[BLOCK_BYTES];

static NAMED void read_directly(int fd, uint64_t duration_ns)
{
    struct thread_times start = thread_times_now();
    while (wall_ns() - start.wall_ns < duration_ns)
        REQUIRE(pread(fd, block, BLOCK_BYTES, 0) == BLOCK_BYTES);
    print_times_since(__func__, start);
    KEEP_FRAME();
}

int main(int argc, char **argv)
{
    uint64_t duration_ns = number_argument(argc, argv, 2) * MS;
    int fd = open(argv[1], O_RDWR | O_CREAT | O_DIRECT, 0600);
    if (fd < 0)
        return 0;
    unlink(argv[1]);
    memset(block, 'x', BLOCK_BYTES);
    REQUIRE(pwrite(fd, block, BLOCK_BYTES, 0) == BLOCK_BYTES);
    read_directly(fd, duration_ns);
    return 0;
}
