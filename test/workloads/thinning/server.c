/* thinning_server MILLISECONDS: a server that takes a buffer of 1 MiB for each request, and its one client, over
 * loopback. With 0 it only times malloc and free of such a buffer. */
#include <arpa/inet.h>
#include <sys/socket.h>

#include "alloc/blocks.h"

#define PAIRS 1000000

static NAMED int answer(int connection)
{
    char *buffer = checked(malloc(MIB));
    ssize_t bytes = read(connection, buffer, MIB);
    int is_open = bytes > 0 && write(connection, buffer, (size_t)bytes) == bytes;
    free(buffer);
    return is_open;
}

static void *serve(void *listener)
{
    int connection = accept(*(int *)listener, NULL, NULL);
    while (answer(connection))
        continue;
    return NULL;
}

static void time_pairs(void)
{
    uint64_t start_ns = thread_cpu_ns();
    for (int i = 0; i < PAIRS; i++)
        free(checked(malloc(MIB)));
    print_figure("pair_ns", (thread_cpu_ns() - start_ns) / PAIRS);
}

int main(int argc, char **argv)
{
    uint64_t length_ns = number_argument(argc, argv, 1) * MS;
    if (!length_ns) {
        time_pairs();
        return 0;
    }
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    int listener = socket(AF_INET, SOCK_STREAM, 0), client = socket(AF_INET, SOCK_STREAM, 0);
    REQUIRE(bind(listener, (struct sockaddr *)&address, sizeof(address)) == 0 && listen(listener, 1) == 0);
    REQUIRE(getsockname(listener, (struct sockaddr *)&address, &(socklen_t){sizeof(address)}) == 0);
    pthread_t server = start_thread("server", serve, &listener);
    REQUIRE(connect(client, (struct sockaddr *)&address, sizeof(address)) == 0);

    uint64_t requests = 0, start_ns = wall_ns();
    for (char byte = 'x'; wall_ns() - start_ns < length_ns; requests++)
        REQUIRE(write(client, &byte, 1) == 1 && read(client, &byte, 1) == 1);
    print_figure("wall_ns", wall_ns() - start_ns);
    print_figure("cpu_ns", clock_ns(CLOCK_PROCESS_CPUTIME_ID));
    print_figure("requests", requests);
    print_figure("bytes", requests * MIB);
    close(client);
    pthread_join(server, NULL);
    return 0;
}
