/* stalled_memory table|mutex: has memory behind a userfaultfd that nobody serves, where a profiler would read: in what
 * it exports as a JVM's table, or under a mutex that a thread waits for. */
#include <linux/userfaultfd.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "workload.h"

#define PAGE_BYTES 65536
#define EXPORTED __attribute__((visibility("default")))

EXPORTED void *gHotSpotVMStructs;
EXPORTED uint64_t gHotSpotVMStructEntryArrayStride = 48;

static void *wait_for_mutex(void *mutex)
{
    pthread_mutex_lock(mutex);
    return NULL;
}

int main(int argc, char **argv)
{
    REQUIRE(argc == 2);
    char *page = mmap(NULL, PAGE_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    REQUIRE(page != MAP_FAILED);
    if (strcmp(argv[1], "mutex") == 0) {
        pthread_mutex_t *mutex = (pthread_mutex_t *)page;
        pthread_mutex_lock(mutex);
        start_thread("waiter", wait_for_mutex, mutex);
        while (*(volatile int *)mutex != 2)
            sleep_ns(MS);
        sleep_ns(100 * MS);
    }
    int faults = (int)syscall(SYS_userfaultfd, 0);
    if (faults < 0) {
        puts("no userfaultfd");
        wait_for_go();
        return 0;
    }
    struct uffdio_register range = {{(uintptr_t)page, PAGE_BYTES}, UFFDIO_REGISTER_MODE_MISSING, 0};
    REQUIRE(ioctl(faults, UFFDIO_API, &(struct uffdio_api){.api = UFFD_API}) == 0);
    REQUIRE(ioctl(faults, UFFDIO_REGISTER, &range) == 0);
    REQUIRE(madvise(page, PAGE_BYTES, MADV_DONTNEED) == 0);
    wait_for_go();
    if (strcmp(argv[1], "table") == 0)
        gHotSpotVMStructs = page;
    /* A new mapping has a profiler look for runtimes again. */
    REQUIRE(mmap(NULL, PAGE_BYTES, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED);
    struct uffd_msg fault;
    REQUIRE(read(faults, &fault, sizeof(fault)) == sizeof(fault));
    puts("a reader is stuck");
    wait_for_go();
    return 0;
}
