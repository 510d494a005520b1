/* inject_leak: for each line "HOW BYTES [LIBRARY]", leaks that much in small blocks beside ten times as much garbage,
 * and prints it. HOW is `plain`; `pointer`, which frees through an address that it took at its start; `hidden`, which
 * leaks through one; `library`, which loads one to do it; or `fork`, which leaves it to a child. Each round also frees
 * blocks from before. */
#include <dlfcn.h>
#include <string.h>

#include "../alloc/blocks.h"

#define OLD_BLOCKS 100000
#define RING_BLOCKS 4096

static struct functions {
    void *(*allocate)(size_t);
    void (*release)(void *);
} * early;

static NAMED void leak_hidden(size_t size)
{
    checked(early->allocate(size));
}

static NAMED void leak(size_t size)
{
    checked(malloc(size));
}

static NAMED void make_garbage(size_t size, void (*release)(void *))
{
    static void *ring[RING_BLOCKS];
    static unsigned next;
    for (int i = 0; i < 10; i++, next++) {
        release(ring[next % RING_BLOCKS]);
        ring[next % RING_BLOCKS] = checked(i ? malloc(size) : calloc(1, size));
    }
}

static NAMED void free_now(void *block)
{
    free(block);
}

int main(void)
{
    static void *old[OLD_BLOCKS];
    for (int i = 0; i < OLD_BLOCKS; i++)
        old[i] = checked(malloc(100));
    early = checked(malloc(sizeof(*early)));
    *early = (struct functions){malloc, free};
    escape(early);
    puts("ready");
    fflush(stdout);
    char line[1024], how[16], path[1000];
    while (fgets(line, sizeof(line), stdin)) {
        char *rest = strchr(line, ' ');
        REQUIRE(rest && sscanf(line, "%15s", how) == 1);
        uint64_t wanted = strtoull(rest, &rest, 10), leaked = 0;
        void (*leak_one)(size_t) = strcmp(how, "hidden") == 0 ? leak_hidden : leak;
        if (strcmp(how, "library") == 0) {
            REQUIRE(sscanf(rest, "%999s", path) == 1);
            leak_one = (void (*)(size_t))dlsym(checked(dlopen(path, RTLD_LAZY)), "leak_in_library");
        }
        if (strcmp(how, "fork") == 0 && fork() != 0)
            continue;
        for (size_t size = 64; leaked < wanted; leaked += size, size = size % 448 + 64) {
            leak_one(size);
            make_garbage(size, strcmp(how, "pointer") == 0 ? early->release : free_now);
        }
        for (int i = 0; i < OLD_BLOCKS; i++) {
            free(i % 2 && old[i] ? realloc(old[i], 200) : old[i]);
            old[i] = NULL;
        }
        print_figure("leak", leaked);
        if (strcmp(how, "fork") == 0)
            pause();
    }
    return 0;
}
