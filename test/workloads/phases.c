/* phases: for each line "wanted MS" or "unwanted MS" of its input, computes, allocates and sleeps in the function of
 * that name, and then answers with the CPU time that it used and the time that a hypervisor stole meanwhile. */
#include <string.h>

#include "thread_times.h"

INLINED void do_everything(uint64_t cpu_ns)
{
    void *volatile block = malloc(8 << 20);
    free(block);
    sleep_ns(MS / 5);
    struct thread_times start = thread_times_now();
    burn_ns(cpu_ns);
    struct thread_times end = thread_times_now();
    uint64_t used_ns = end.cpu_ns - start.cpu_ns;
    int64_t stolen_ns = (int64_t)(end.wall_ns - start.wall_ns - used_ns - (end.run_delay_ns - start.run_delay_ns));
    printf("worked %llu %lld\n", (unsigned long long)used_ns, stolen_ns > 0 ? (long long)stolen_ns : 0);
}

static NAMED void wanted(uint64_t cpu_ns)
{
    do_everything(cpu_ns);
    KEEP_FRAME();
}

static NAMED void unwanted(uint64_t cpu_ns)
{
    do_everything(cpu_ns);
    KEEP_FRAME();
}

int main(void)
{
    puts("ready");
    for (char line[64]; fflush(stdout) == 0 && fgets(line, sizeof(line), stdin);) {
        uint64_t cpu_ns = strtoull(line + strcspn(line, " "), NULL, 10) * MS;
        if (line[0] == 'w')
            wanted(cpu_ns);
        else
            unwanted(cpu_ns);
    }
    return 0;
}
