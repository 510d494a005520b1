/* URLs, credentials, servers' replies and spool files. */
#include <unistd.h>
#include <zlib.h>

#include "base/file.h"
#include "deliver/access.h"
#include "deliver/access_choice.h"
#include "deliver/backend.h"
#include "deliver/endpoint.h"
#include "deliver/server_reply.h"
#include "deliver/spool_file.h"
#include "fuzz.h"
#include "support/made_batch.h"

static bool run_url(const uint8_t *bytes, size_t size)
{
    char *text = fuzz_text(bytes, size);
    struct endpoint endpoint;
    struct error error = {0};
    bool found = fuzz_succeeded(endpoint_parse(&endpoint, text, &error) == 0, &error);
    if (found) {
        const struct url *url = &endpoint.url;
        /* The origin is shown in messages, and the rest goes into a request's first line. */
        require(url->path[0] == '/' && !strpbrk(url->origin, "@ \r\n") && !strpbrk(url->path, "? \r\n"));
        require(!url->query || !strpbrk(url->query, " \r\n"));
        access_free(access_new(&(struct access_options){0}, &endpoint, 1, &error));
        endpoint_clear(&endpoint);
    }
    char escaped[64];
    url_escape(escaped, sizeof(escaped), text);
    require(!strpbrk(escaped, "&=#?/ "));
    free(text);
    return found;
}

FUZZ_TARGET(url, run_url,
            .texts = TEXTS("pyroscope=https://user:p%40ss@[::1]:4040/a/b?c=d#e", "http://localhost",
                           "datadog=unix:///run/a.socket", "otlp-grpc=http://collector:4317"));

static bool run_credentials(const uint8_t *bytes, size_t size)
{
    /* Not those that name files. */
    static const enum access_option kinds[] = {ACCESS_TOKEN, ACCESS_BASIC_AUTH, ACCESS_API_KEY, ACCESS_TENANT,
                                               ACCESS_HEADER};
    char *text = fuzz_text(bytes, size);
    struct endpoint endpoint;
    require(endpoint_parse(&endpoint, "datadog=http://localhost", NULL) == 0);
    bool found = false;
    for (size_t i = 0; i < ARRAY_LENGTH(kinds); i++) {
        struct access_options options = {0};
        options.values[kinds[i]] = (struct access_values){(const char *const *)&text, 1};
        access_check_scopes(&options, TEXTS("datadog=http://localhost"), 1, NULL);
        struct access *access = access_new(&options, &endpoint, 1, NULL);
        size_t count = 0;
        const char *const *headers = access ? access_headers(access, &count) : NULL;
        found |= count > 0;
        while (count--)
            require(!strpbrk(headers[count], "\r\n") && strpbrk(headers[count], ":;"));
        access_free(access);
    }
    endpoint_clear(&endpoint);
    free(text);
    return found;
}

FUZZ_TARGET(credentials, run_credentials, .texts = TEXTS("datadog= user:password\n", "1=X-Team: a b", "Bearer abc"));

#define SECRET "hunter2secret"

/* Three digits of a status, then the body, whose lines are also the trailers. */
static bool run_server_reply(const uint8_t *bytes, size_t size)
{
    if (size < 3)
        return false;
    struct http_response response = {.status = bytes[0] % 16 % 6 * 100 + bytes[1] % 16 % 10 * 10 + bytes[2] % 16 % 10};
    memcpy(response.text, bytes + 3, MIN(size - 3, sizeof(response.text) - 1));
    response.text_bytes = MIN(size - 3, sizeof(response.text) - 1);
    char *lines = fuzz_text(bytes + 3, size - 3);
    for (char *rest = lines, *line; (line = strsep(&rest, "\n"));)
        grpc_status_take_header(&response.grpc, line, strlen(line));
    free(lines);

    struct endpoint endpoint;
    require(endpoint_parse(&endpoint, "http://localhost", NULL) == 0);
    struct access_options options = {.values[ACCESS_TOKEN] = {TEXTS(SECRET), 1}};
    struct access *access = access_new(&options, &endpoint, 1, NULL);
    for (const struct backend *const *backend = backends; *backend; backend++) {
        struct server_reply reply;
        server_reply_read(&reply, *backend, &response);
        require(reply.verdict != VERDICT_ACCEPTED || response.status);
        struct error description;
        server_reply_describe(&reply, access, &description);
        fuzz_require_clean(description.text);
        require(!strstr(description.text, SECRET));
    }
    access_free(access);
    endpoint_clear(&endpoint);
    return true;
}

FUZZ_TARGET(server_reply, run_server_reply,
            .texts = TEXTS("401bad token hunter2secret\r\n",
                           "400{\"code\":3,\"message\":\"\\u0068unter2secret too large\"}", "429rate limit", "302moved",
                           "200\n\x07\x08\x01\x12\x03old", "200grpc-status: 3\ngrpc-message: %68unter2secret",
                           "200grpc-status: 8\ngrpc-status-details-bin: GhsKFS9nb29nbGUucnBjLlJldHJ5SW5mbxICCgA"));

/* See docs/delivery.md. Chance would never make a checksum right. */
static void correct_checksums(uint8_t *bytes, size_t size)
{
    enum {
        SIZES_AT = 12,
        BLOBS_CHECKSUM_AT = 56,
        CHECKSUM_AT = 60,
        HEADER_BYTES = 64,
        RECORD_BYTES = 16
    };
    uint32_t sizes[1 + PROFILE_COUNT];
    if (size < HEADER_BYTES)
        return;
    memcpy(sizes, bytes + SIZES_AT, sizeof(sizes));
    size_t end = HEADER_BYTES;
    for (size_t i = 0; i < ARRAY_LENGTH(sizes); i++)
        end = MIN(end + sizes[i], size);
    memcpy(bytes + BLOBS_CHECKSUM_AT, &(uint32_t){crc32_z(0, bytes + HEADER_BYTES, end - HEADER_BYTES)}, 4);
    memcpy(bytes + CHECKSUM_AT, &(uint32_t){crc32_z(0, bytes, CHECKSUM_AT)}, 4);
    for (; end + RECORD_BYTES <= size; end += RECORD_BYTES)
        memcpy(bytes + end + RECORD_BYTES - 4, &(uint32_t){crc32_z(0, bytes + end, RECORD_BYTES - 4)}, 4);
}

static bool read_spool_file(const uint8_t *bytes, size_t size)
{
    int fd = fuzz_file(bytes, size);
    struct progress progress = {0};
    struct error error = {0};
    struct batch *batch = spool_file_read(fd, &progress, &error);
    bool found = fuzz_succeeded(batch, &error);
    require(found ? spool_file_bytes(batch) <= size : error.code == EBADMSG || error.code == ENOTSUP);
    for (size_t i = 0; i < progress.settled.count; i++) {
        const struct item_range *range = &progress.settled.items[i];
        require(range->first < range->end && (!i || range[-1].end < range->first));
    }
    progress_clear(&progress);
    batch_release(batch);
    close(fd);
    return found;
}

static bool run_spool_file(const uint8_t *bytes, size_t size)
{
    uint8_t *corrected = memcpy(malloc(size + 1), bytes, size);
    correct_checksums(corrected, size);
    read_spool_file(bytes, size);
    bool found = read_spool_file(corrected, size);
    free(corrected);
    return found;
}

static void seed_spool_file(seed_taker *take)
{
    struct batch *batch = made_batch(1, 8);
    int fd = fuzz_file("", 0);
    require(spool_file_write(fd, batch, &(struct progress){0}) == 0);
    for (uint32_t i = 0; i < 4; i++)
        require(spool_file_append(fd, (struct item_range){i * 7 % 10, i * 7 % 10 + 2}, i == 3) == 0);
    uint8_t bytes[512];
    take(bytes, pread(fd, bytes, sizeof(bytes), 0));
    close(fd);
    batch_release(batch);
}

FUZZ_TARGET(spool_file, run_spool_file, seed_spool_file);
