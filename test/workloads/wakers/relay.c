/* relay pipe|unix|tcp ROUNDS: a request waits for a worker, which waits for another process, which computes. That
 * process does more work of another kind while nobody waits for it. */
#include <netinet/in.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "workload.h"

#define COMPRESSION_NS (30 * MS)
#define CHORE_NS (35 * MS)

struct channel {
    int in;
    int out;
};

static pthread_mutex_t journal = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t has_entry = PTHREAD_COND_INITIALIZER, is_stored = PTHREAD_COND_INITIALIZER;
static uint64_t submitted, stored, rounds;
static atomic_uint_fast64_t *chores_done;

static void connect_loopback(int fds[2])
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t length = sizeof(address);
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    REQUIRE(bind(listener, (struct sockaddr *)&address, length) == 0 && listen(listener, 1) == 0);
    REQUIRE(getsockname(listener, (struct sockaddr *)&address, &length) == 0);
    fds[0] = socket(AF_INET, SOCK_STREAM, 0);
    REQUIRE(connect(fds[0], (struct sockaddr *)&address, length) == 0);
    REQUIRE((fds[1] = accept(listener, NULL, NULL)) >= 0);
}

static void open_channels(const char *kind, struct channel *client, struct channel *server)
{
    int fds[2], back[2];
    if (strcmp(kind, "pipe") == 0) {
        REQUIRE(pipe(fds) == 0 && pipe(back) == 0);
        *client = (struct channel){back[0], fds[1]};
        *server = (struct channel){fds[0], back[1]};
        return;
    }
    if (strcmp(kind, "unix") == 0)
        REQUIRE(socketpair(AF_UNIX, SOCK_STREAM, 0, fds) == 0);
    else
        connect_loopback(fds);
    *client = (struct channel){fds[0], fds[0]};
    *server = (struct channel){fds[1], fds[1]};
}

static NAMED void compress_journal(void)
{
    burn_ns(COMPRESSION_NS);
}

static NAMED void tidy_cache(void)
{
    burn_ns(CHORE_NS);
    ++*chores_done;
}

static NAMED void send_result(const struct channel *channel)
{
    REQUIRE(write(channel->out, "x", 1) == 1);
}

static NAMED void serve_compression(const struct channel *channel)
{
    prctl(PR_SET_NAME, "compressor");
    uint64_t compressing_ns = 0;
    char byte;
    for (uint64_t round = 0; round < rounds; round++) {
        REQUIRE(read(channel->in, &byte, 1) == 1);
        uint64_t start_ns = wall_ns();
        compress_journal();
        compressing_ns += wall_ns() - start_ns;
        send_result(channel);
        /* On a busy machine the request may be slow to see its result. */
        while (*chores_done <= 2 * round)
            sleep_ns(MS);
        tidy_cache();
    }
    print_figure("compressing", compressing_ns);
}

static NAMED void call_compressor(const struct channel *channel)
{
    char byte;
    REQUIRE(write(channel->out, "x", 1) == 1);
    REQUIRE(read(channel->in, &byte, 1) == 1);
}

static NAMED void announce_stored(void)
{
    pthread_mutex_lock(&journal);
    stored++;
    pthread_mutex_unlock(&journal);
    REQUIRE(pthread_cond_signal(&is_stored) == 0);
}

static NAMED void *write_journal(void *channel)
{
    for (uint64_t round = 0; round < rounds; round++) {
        pthread_mutex_lock(&journal);
        while (submitted == round)
            pthread_cond_wait(&has_entry, &journal);
        pthread_mutex_unlock(&journal);
        call_compressor(channel);
        announce_stored();
    }
    return NULL;
}

static NAMED void handle_request(void)
{
    pthread_mutex_lock(&journal);
    submitted++;
    pthread_cond_signal(&has_entry);
    while (stored < submitted)
        pthread_cond_wait(&is_stored, &journal);
    pthread_mutex_unlock(&journal);
}

int main(int argc, char **argv)
{
    rounds = number_argument(argc, argv, 2);
    chores_done = mmap(NULL, sizeof(*chores_done), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    struct channel client, server;
    open_channels(argv[1], &client, &server);
    pid_t compressor = fork();
    if (!compressor) {
        serve_compression(&server);
        _exit(0);
    }
    pthread_t writer = start_thread("writer", write_journal, &client);
    for (uint64_t round = 0; round < rounds; round++) {
        handle_request();
        ++*chores_done;
        while (*chores_done < 2 * (round + 1))
            sleep_ns(5 * MS);
    }
    pthread_join(writer, NULL);
    REQUIRE(waitpid(compressor, NULL, 0) == compressor);
    print_figure("service", (uint64_t)getpid());
    print_figure("compressor", (uint64_t)compressor);
}
