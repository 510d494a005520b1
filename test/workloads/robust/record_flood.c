/* Stays on one CPU, so that all its records go to one buffer, and answers each line of its input with "done":
 *   maps N     maps N pieces of anonymous code
 *   files N    maps N files as code that are not ELF
 *   threads N  starts N threads, which then end together
 *   blob N     computes for N ms in code that lies in such a file
 *   burn N     computes for N ms
 *   child N    the same in a child, which is gone before the answer
 *   exec PATH  runs that program, which answers
 *   exit       ends */
#include <fcntl.h>
#include <sched.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "workload.h"

static pthread_barrier_t all_started;

NAMED static void work(uint64_t duration_ms)
{
    burn_ns(duration_ms * MS);
}

static void *map_file(int fd, const void *bytes, size_t count)
{
    REQUIRE(fd >= 0 && write(fd, bytes, count) == (ssize_t)count);
    void *code = mmap(NULL, count, PROT_READ | PROT_EXEC, MAP_PRIVATE, fd, 0);
    REQUIRE(code != MAP_FAILED);
    close(fd);
    return code;
}

NAMED static void count_down(unsigned rounds)
{
    spin(rounds);
}

static void work_in_blob(uint64_t duration_ms)
{
    void (*copy)(unsigned) = map_file(open("blob", O_RDWR | O_CREAT, 0600), count_down, 128);
    for (uint64_t end_ns = thread_cpu_ns() + duration_ms * MS; thread_cpu_ns() < end_ns;)
        copy(100000);
}

static void *wait_for_all(void *unused)
{
    pthread_barrier_wait(&all_started);
    return unused;
}

static void run_threads(size_t count)
{
    pthread_t *threads = calloc(count + 1, sizeof(*threads));
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 1 << 17);
    REQUIRE(threads && pthread_barrier_init(&all_started, NULL, (unsigned)count) == 0);
    for (size_t i = 0; i < count; i++)
        REQUIRE(pthread_create(&threads[i], &small, wait_for_all, NULL) == 0);
    for (size_t i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
    free(threads);
}

static void obey(const char *command, const char *argument)
{
    size_t count = strtoul(argument, NULL, 10);
    if (strcmp(command, "maps") == 0) {
        /* The data between them keeps the kernel from joining them. */
        for (size_t i = 0; i < 2 * count; i++)
            REQUIRE(mmap(NULL, 1, i % 2 ? PROT_READ : PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED);
    } else if (strcmp(command, "files") == 0) {
        while (count--)
            map_file(memfd_create("blob", 0), "", 1);
    } else if (strcmp(command, "threads") == 0) {
        run_threads(count);
    } else if (strcmp(command, "blob") == 0) {
        work_in_blob(count);
    } else if (strcmp(command, "burn") == 0) {
        work(count);
    } else if (strcmp(command, "child") == 0) {
        if (fork() == 0) {
            work(count);
            _exit(0);
        }
        wait(NULL);
    } else if (strcmp(command, "exec") == 0) {
        REQUIRE(execl(argument, argument, NULL) == 0);
    } else {
        puts("done");
        exit(0);
    }
}

int main(void)
{
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    REQUIRE(sched_setaffinity(0, sizeof(one), &one) == 0);
    setlinebuf(stdout);
    puts("ready");
    for (char line[4096]; fgets(line, sizeof(line), stdin); puts("done")) {
        char *argument = line;
        const char *command = strsep(&argument, " \n");
        obey(command, argument ? strsep(&argument, "\n") : "");
    }
    return 0;
}
