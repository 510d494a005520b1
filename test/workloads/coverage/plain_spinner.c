/* plain_spinner [private]: computes and sleeps for ever. With an argument, it makes itself not dumpable once it has
 * read a line. It maps generated code too, but never runs that. */
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

int main(int argc, char **argv __attribute__((unused)))
{
    if (mmap(NULL, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) == MAP_FAILED)
        return 1;
    puts("ready");
    fflush(stdout);
    if (argc > 1 && (getchar() == EOF || prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) < 0))
        return 1;
    for (;;) {
        for (int i = 0; i < 5000000; i++)
            __asm__ volatile("");
        usleep(20000);
    }
}
