/* A shop with a pool of its own behind an acceptor, and a periodic job. Each route has one fault when FAULTY is 1. */
#include <arpa/inet.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define NAMED __attribute__((noinline))
#define WORKERS 12
#define JOURNAL_BYTES (4 << 20)

static bool faulty;
static pthread_mutex_t accounts = PTHREAD_MUTEX_INITIALIZER, ledger = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t queue_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t has_work = PTHREAD_COND_INITIALIZER;
static int queue[256];
static unsigned queued, taken;
static char *volatile session;
static volatile unsigned checksum;

static NAMED void transfer(bool is_refund)
{
    pthread_mutex_t *first = is_refund && faulty ? &ledger : &accounts,
                    *second = first == &ledger ? &accounts : &ledger;
    pthread_mutex_lock(first);
    usleep(faulty ? 200000 : 100);
    pthread_mutex_lock(second);
    pthread_mutex_unlock(second);
    pthread_mutex_unlock(first);
}

static NAMED void open_session(void)
{
    char *opened = memset(malloc(48000), 1, 48000);
    session = opened;
    if (!faulty)
        free(opened);
}

static NAMED void resize_image(void)
{
    for (unsigned i = 0; i < 3000000; i++)
        checksum = checksum * 31 + i;
}

static NAMED void append_journal(void)
{
    static char entry[JOURNAL_BYTES];
    int journal = open("journal", O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    if (write(journal, entry, faulty ? sizeof(entry) : 100) > 0 && faulty)
        fsync(journal);
    close(journal);
}

static NAMED void handle(int client)
{
    char request[1024] = "";
    if (read(client, request, sizeof(request) - 1) <= 0)
        return;
    if (strstr(request, "/pay") || strstr(request, "/refund"))
        transfer(strstr(request, "/refund"));
    else if (strstr(request, "/login"))
        open_session();
    else if (strstr(request, "/image"))
        resize_image();
    else if (strstr(request, "/order"))
        append_journal();
    static const char reply[] = "HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n";
    send(client, reply, sizeof(reply) - 1, MSG_NOSIGNAL);
}

static void *work(void *unused)
{
    for (;;) {
        pthread_mutex_lock(&queue_lock);
        while (taken == queued)
            pthread_cond_wait(&has_work, &queue_lock);
        int client = queue[taken++ % 256];
        pthread_mutex_unlock(&queue_lock);
        handle(client);
        close(client);
    }
    return unused;
}

static void *flush_metrics(void *unused)
{
    for (;; usleep(20000))
        for (unsigned i = 0; i < 200000; i++)
            checksum += i;
    return unused;
}

int main(void)
{
    faulty = strcmp(getenv("FAULTY") ?: "", "1") == 0;
    struct sockaddr_in address = {.sin_family = AF_INET,
                                  .sin_port = htons((uint16_t)strtol(getenv("PORT") ?: "0", NULL, 10)),
                                  .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    if (bind(listener, (struct sockaddr *)&address, sizeof(address)) || listen(listener, 128))
        return 1;
    pthread_t thread;
    for (int i = 0; i <= WORKERS; i++)
        pthread_create(&thread, NULL, i ? work : flush_metrics, NULL);
    for (;;) {
        int client = accept(listener, NULL, NULL);
        pthread_mutex_lock(&queue_lock);
        queue[queued++ % 256] = client;
        pthread_cond_signal(&has_work);
        pthread_mutex_unlock(&queue_lock);
    }
}
