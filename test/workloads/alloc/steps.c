/* alloc_steps: obeys lines on standard input, and answers each with "done 1".
 *     first|second COUNT SIZE   allocates from the function of that name, and keeps the blocks
 *     free COUNT                frees the oldest blocks
 *     churn COUNT SIZE          allocates and frees
 *     fork COUNT                starts a child that frees the oldest blocks and then sleeps */
#include <string.h>

#include "blocks.h"

static void *blocks[1 << 19];
static size_t oldest, count;

static NAMED void first(size_t size)
{
    blocks[count++] = checked(malloc(size));
}

static NAMED void second(size_t size)
{
    blocks[count++] = checked(malloc(size));
}

static NAMED void churn(size_t size)
{
    free(checked(malloc(size)));
}

static void free_oldest(size_t size __attribute__((unused)))
{
    free(blocks[oldest++]);
}

static void start_child(size_t releases)
{
    if (fork() != 0)
        return;
    while (releases--)
        free_oldest(0);
    print_figure("child", getpid());
    print_figure("done", 1);
    for (;;)
        pause();
}

int main(void)
{
    /* So that the blocks above are the whole heap. */
    static char input[256], output[256];
    setvbuf(stdin, input, _IOLBF, sizeof(input));
    setvbuf(stdout, output, _IOLBF, sizeof(output));
    puts("ready");

    for (char line[256]; fgets(line, sizeof(line), stdin);) {
        char *rest = strchr(line, ' ');
        REQUIRE(rest);
        *rest++ = '\0';
        size_t repeats = strtoul(rest, &rest, 10), size = strtoul(rest, NULL, 10);
        void (*step)(size_t) = !strcmp(line, "first")    ? first
                               : !strcmp(line, "second") ? second
                               : !strcmp(line, "churn")  ? churn
                                                         : free_oldest;
        if (!strcmp(line, "fork")) {
            start_child(repeats);
            continue;
        }
        while (repeats--)
            step(size);
        print_figure("done", 1);
    }
    return 0;
}
