#include "symbol/debuginfod.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"
#include "base/thread.h"
#include "symbol/download.h"

#define MAX_REQUESTS 256
#define MAX_FILE_BYTES (2048 * MIB)
#define MAX_STORED_BYTES (4096 * MIB)
#define RETRY_NS (600 * NS_PER_S)
#define PATIENCE_PERIODS 5
#define MAX_URL_BYTES 2048

enum request_state {
    REQUEST_UNUSED,
    REQUEST_PENDING,
    REQUEST_DONE,
};

struct request {
    enum request_state state;
    char build_id[ELF_BUILD_ID_BYTES];
    struct elf_file *file; /* NULL if no server had it */
    uint64_t made_ns;
    uint64_t used_ns;
};

struct debuginfod {
    char *urls;
    uint64_t patience_ns;
    struct log *log;
    struct curl_api curl;
    bool curl_started;
    int cancel_fd;
    pthread_t thread;
    bool thread_started;

    pthread_mutex_t mutex;
    pthread_cond_t changed;
    bool stopping;
    uint64_t patience_period_start_ns;
    uint64_t waited_ns;
    uint64_t stored_bytes;
    struct request requests[MAX_REQUESTS];
};

static struct elf_file *ask_server(struct debuginfod *client, const char *server, size_t length, const char *build_id,
                                   struct error *error)
{
    char url[MAX_URL_BYTES + 256];
    snprintf(url, sizeof(url), "%.*s/buildid/%s/debuginfo", (int)(length - (server[length - 1] == '/')), server,
             build_id);
    int fd = download(&client->curl, url, MAX_FILE_BYTES, client->cancel_fd, error);
    struct elf_file *file = fd >= 0 ? elf_file_open_data(fd, error) : NULL;
    if (!file || strcmp(elf_file_build_id(file), build_id) == 0)
        return file;
    elf_file_release(file);
    error_set(error, "the file has another build id");
    return NULL;
}

/* Moves to the next URL and gives its length, or 0 at the end. */
static size_t next_url(const char **urls)
{
    *urls += strspn(*urls, " ");
    return strcspn(*urls, " ");
}

static struct elf_file *ask_servers(struct debuginfod *client, const char *build_id)
{
    const char *server = client->urls;
    for (size_t length, number = 1; (length = next_url(&server)); server += length, number++) {
        struct error error;
        struct elf_file *file = ask_server(client, server, length, build_id, &error);
        if (file || error.code == ECANCELED)
            return file;
        /* By number, since a URL may hold a password. */
        if (error.code != ENOENT)
            log_warning(client->log, "debuginfod server %zu gave no debug file for %s: %s", number, build_id,
                        error.text);
    }
    return NULL;
}

static struct request *find_oldest(struct debuginfod *client, enum request_state state)
{
    struct request *oldest = NULL;
    for (struct request *request = client->requests; request < client->requests + MAX_REQUESTS; request++)
        if (request->state == state && (!oldest || request->used_ns < oldest->used_ns))
            oldest = request;
    return oldest;
}

static void forget(struct debuginfod *client, struct request *request)
{
    if (request->file)
        client->stored_bytes -= elf_file_size(request->file);
    elf_file_release(request->file);
    *request = (struct request){0};
}

/* A pending request is never reused, so the thread may read its build id without the lock. */
static void *serve_requests(void *argument)
{
    struct debuginfod *client = argument;
    pthread_mutex_lock(&client->mutex);
    while (!client->stopping) {
        struct request *request = find_oldest(client, REQUEST_PENDING);
        if (!request) {
            pthread_cond_wait(&client->changed, &client->mutex);
            continue;
        }
        pthread_mutex_unlock(&client->mutex);
        struct elf_file *file = ask_servers(client, request->build_id);
        pthread_mutex_lock(&client->mutex);
        client->stored_bytes += file ? elf_file_size(file) : 0;
        for (struct request *old; client->stored_bytes > MAX_STORED_BYTES && (old = find_oldest(client, REQUEST_DONE));)
            forget(client, old);
        request->file = file;
        request->state = REQUEST_DONE;
        pthread_cond_broadcast(&client->changed);
    }
    pthread_mutex_unlock(&client->mutex);
    return NULL;
}

static void wait_for(struct debuginfod *client, const struct request *request, uint64_t now_ns)
{
    if (now_ns - client->patience_period_start_ns >= PATIENCE_PERIODS * client->patience_ns) {
        client->patience_period_start_ns = now_ns;
        client->waited_ns = 0;
    }
    uint64_t deadline_ns = now_ns + client->patience_ns - MIN(client->waited_ns, client->patience_ns);
    struct timespec deadline = {(time_t)(deadline_ns / NS_PER_S), (long)(deadline_ns % NS_PER_S)};
    while (request->state == REQUEST_PENDING &&
           pthread_cond_clockwait(&client->changed, &client->mutex, CLOCK_MONOTONIC, &deadline) == 0)
        continue;
    client->waited_ns += clock_monotonic_ns() - now_ns;
}

static struct request *find_request(struct debuginfod *client, const char *build_id)
{
    for (struct request *request = client->requests; request < client->requests + MAX_REQUESTS; request++)
        if (request->state != REQUEST_UNUSED && strcmp(request->build_id, build_id) == 0)
            return request;
    return NULL;
}

static void make_request(struct debuginfod *client, const char *build_id, uint64_t now_ns)
{
    struct request *request = find_oldest(client, REQUEST_UNUSED);
    if (!request && !(request = find_oldest(client, REQUEST_DONE)))
        return;
    forget(client, request);
    *request = (struct request){.state = REQUEST_PENDING, .made_ns = now_ns, .used_ns = now_ns};
    snprintf(request->build_id, sizeof(request->build_id), "%s", build_id);
    pthread_cond_broadcast(&client->changed);
    wait_for(client, request, now_ns);
}

struct elf_file *debuginfod_find(struct debuginfod *client, const char *build_id, bool *pending)
{
    if (!build_id[0])
        return NULL;
    pthread_mutex_lock(&client->mutex);
    uint64_t now_ns = clock_monotonic_ns();
    struct request *request = find_request(client, build_id);
    if (request && request->state == REQUEST_DONE && !request->file && now_ns - request->made_ns >= RETRY_NS)
        forget(client, request);
    if (!find_request(client, build_id))
        make_request(client, build_id, now_ns);
    request = find_request(client, build_id);
    struct elf_file *file = NULL;
    if (request && request->state == REQUEST_DONE) {
        request->used_ns = now_ns;
        file = elf_file_hold(request->file);
    } else {
        *pending = true;
    }
    pthread_mutex_unlock(&client->mutex);
    return file;
}

static int check_urls(const char *urls, struct error *error)
{
    for (size_t length; (length = next_url(&urls)); urls += length)
        if (length > MAX_URL_BYTES || (!text_starts_with(urls, "http://") && !text_starts_with(urls, "https://")))
            return error_set(error, "each debuginfod server must be a URL that begins with http:// or https://");
    return 0;
}

static int start(struct debuginfod *client, const char *urls, struct error *error)
{
    if (check_urls(urls, error) != 0 || curl_api_load(&client->curl, error) != 0)
        return -1;
    client->curl_started = client->curl.curl_global_init(CURL_GLOBAL_DEFAULT) == CURLE_OK;
    if (!client->curl_started)
        return error_set(error, "cannot start libcurl");
    client->urls = strdup(urls);
    if (!client->urls)
        return error_no_memory(error);
    client->cancel_fd = wakeup_new(error);
    client->thread_started =
        client->cancel_fd >= 0 && thread_start(&client->thread, "quartet-debug", serve_requests, client, error) == 0;
    return client->thread_started ? 0 : -1;
}

struct debuginfod *debuginfod_new(const char *urls, uint64_t patience_ns, struct log *log, struct error *error)
{
    struct debuginfod *client = calloc(1, sizeof(*client));
    if (!client) {
        error_no_memory(error);
        return NULL;
    }
    client->patience_ns = patience_ns;
    client->log = log;
    client->cancel_fd = -1;
    pthread_mutex_init(&client->mutex, NULL);
    pthread_cond_init(&client->changed, NULL);
    if (start(client, urls, error) == 0)
        return client;
    debuginfod_free(client);
    return NULL;
}

void debuginfod_free(struct debuginfod *client)
{
    if (!client)
        return;
    if (client->thread_started) {
        pthread_mutex_lock(&client->mutex);
        client->stopping = true;
        pthread_cond_broadcast(&client->changed);
        pthread_mutex_unlock(&client->mutex);
        wakeup_signal(client->cancel_fd);
        pthread_join(client->thread, NULL);
    }
    for (size_t i = 0; i < MAX_REQUESTS; i++)
        forget(client, &client->requests[i]);
    file_close(&client->cancel_fd);
    free(client->urls);
    if (client->curl_started)
        client->curl.curl_global_cleanup();
    pthread_cond_destroy(&client->changed);
    pthread_mutex_destroy(&client->mutex);
    free(client);
}
