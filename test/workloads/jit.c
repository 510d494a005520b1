/* jit map|dump: generates code, lists it in a perf map or a jitdump, and runs it; then puts other code in its place. */
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>

#include "workload.h"

/* A frame, and a loop that counts its argument down. */
#ifdef __x86_64__
static const uint8_t count_down[] = {0x55, 0x48, 0x89, 0xe5, 0x48, 0xff, 0xcf, 0x75, 0xfb, 0x5d, 0xc3};
#else
static const uint32_t count_down[] = {0xa9bf7bfd, 0x910003fd, 0xf1000400, 0x54ffffe1, 0xa8c17bfd, 0xd65f03c0};
#endif

static int open_dump(void)
{
    char path[32];
    snprintf(path, sizeof(path), "jit-%d.dump", getpid());
    int fd = open(path, O_CREAT | O_RDWR | O_TRUNC, 0600);
    uint32_t header[10] = {0x4a695444, 1, sizeof(header), 0, 0, (uint32_t)getpid()};
    REQUIRE(write(fd, header, sizeof(header)) == sizeof(header));
    REQUIRE(mmap(NULL, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, fd, 0) != MAP_FAILED);
    return fd;
}

static void list_in_dump(int fd, const void *code, const char *name)
{
    size_t name_bytes = strlen(name) + 1;
    uint64_t load[7] = {(sizeof(load) + name_bytes + sizeof(count_down)) << 32,
                        wall_ns(),
                        0,
                        (uintptr_t)code,
                        (uintptr_t)code,
                        sizeof(count_down)};
    REQUIRE(write(fd, load, sizeof(load)) > 0 && write(fd, name, name_bytes) > 0 &&
            write(fd, code, sizeof(count_down)) > 0);
}

INLINED void run(void *code)
{
    for (uint64_t start_ns = thread_cpu_ns(); thread_cpu_ns() - start_ns < 700 * MS;)
        ((void (*)(uint64_t))code)(1000000);
}

NAMED static void run_first(void *code)
{
    run(code);
}

NAMED static void run_second(void *code)
{
    run(code);
}

int main(int argc, char **argv)
{
    REQUIRE(argc == 2);
    char path[32];
    snprintf(path, sizeof(path), "/tmp/perf-%d.map", getpid());
    int is_dump = strcmp(argv[1], "dump") == 0;
    int fd = is_dump ? open_dump() : open(path, O_CREAT | O_WRONLY | O_TRUNC, 0600);
    char *code = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    REQUIRE(fd >= 0 && code != MAP_FAILED);
    memcpy(code, count_down, sizeof(count_down));
    __builtin___clear_cache(code, code + sizeof(count_down));
    for (int round = 0; round < 2; round++) {
        const char *name = round ? "second query" : "first query";
        if (is_dump)
            list_in_dump(fd, code, name);
        else
            dprintf(fd, "%lx %zx %s\n", (unsigned long)code, sizeof(count_down), name);
        (round ? run_second : run_first)(code);
    }
    return 0;
}
