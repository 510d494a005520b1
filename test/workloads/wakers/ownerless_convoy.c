/* ownerless_convoy mutex|flock ROUNDS: one function holds a lock for long, and a crowd queues behind it and passes the
 * lock on. With musl, neither kind of lock records its owner. */
#include <fcntl.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <string.h>
#include <sys/file.h>

#include "workload.h"

#define READERS 6

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static bool uses_file;
static atomic_bool is_over;

INLINED int take(int fd)
{
    return uses_file ? flock(fd, LOCK_EX) : pthread_mutex_lock(&mutex);
}

INLINED int release(int fd)
{
    return uses_file ? flock(fd, LOCK_UN) : pthread_mutex_unlock(&mutex);
}

/* It ends by jumping to the unlock, and so has no frame by then. */
static NAMED int reload_prices(int fd)
{
    take(fd);
    sleep_ns(60 * MS);
    return release(fd);
}

static NAMED void read_price(int fd)
{
    REQUIRE(take(fd) == 0 && release(fd) == 0);
}

static int open_lock_file(void)
{
    int fd = open("prices.lock", O_RDWR | O_CREAT, 0600);
    REQUIRE(fd >= 0);
    return fd;
}

static NAMED void *serve(void *unused)
{
    for (int fd = open_lock_file(); !is_over; sleep_ns(5 * MS))
        read_price(fd);
    return unused;
}

int main(int argc, char **argv)
{
    uint64_t rounds = number_argument(argc, argv, 2);
    uses_file = strcmp(argv[1], "flock") == 0;
    pthread_t readers[READERS];
    for (int i = 0; i < READERS; i++)
        readers[i] = start_thread("reader", serve, NULL);
    for (int fd = open_lock_file(); rounds--; sleep_ns(15 * MS))
        REQUIRE(reload_prices(fd) == 0);
    is_over = true;
    for (int i = 0; i < READERS; i++)
        pthread_join(readers[i], NULL);
}
