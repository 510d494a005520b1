#include "net/http_client.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "base/macros.h"
#include "base/text.h"
#include "net/multi_handle.h"

#define CONNECT_TIMEOUT_MS 10000L
#define MAX_REPLY_BYTES MIB
/* Some servers drop a connection at 60 s, and a request that races with that may be stored yet seem to fail. */
#define MAX_IDLE_S 50L
/* CURLOPT_QUICK_EXIT, from 7.87: abandoning a transfer does not wait for its name look-up. */
#define OPTION_QUICK_EXIT ((CURLoption)322)
/* CURLOPT_CA_CACHE_TIMEOUT, from 7.87, which also began to keep authorities for a day whatever became of their file. */
#define OPTION_CA_CACHE_TIMEOUT ((CURLoption)321)

struct transfer {
    CURL *easy;
    curl_mime *form;
    struct curl_slist *headers;
    size_t reply_bytes;
    const struct curl_api *api;
    bool (*take_body)(void *context, const char *bytes, size_t count);
    void *body_context;
    char failure[CURL_ERROR_SIZE];
    struct http_response response;
};

struct tls_versions {
    struct {
        uint64_t inode;
        int64_t size;
        struct timespec changed;
    } files[3];
};

struct http_client {
    struct curl_api api;
    CURLM *multi;
    struct tls_versions tls_versions; /* what the multi's connections and sessions were made with */
    bool may_have_dead_connection;
    struct transfer *transfers[HTTP_MAX_TRANSFERS];
};

static CURLM *multi_new(const struct curl_api *api)
{
    CURLM *multi = multi_handle_new(api);
    if (multi)
        api->curl_multi_setopt(multi, CURLMOPT_MAXCONNECTS, (long)HTTP_MAX_TRANSFERS);
    return multi;
}

struct http_client *http_client_new(struct error *error)
{
    struct curl_api api;
    if (curl_api_load(&api, error) < 0)
        return NULL;
    if (api.curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK) {
        error_set(error, "cannot initialize libcurl");
        return NULL;
    }
    struct http_client *client = calloc(1, sizeof(*client));
    if (!client || !(client->multi = multi_new(&api))) {
        free(client);
        api.curl_global_cleanup();
        error_no_memory(error);
        return NULL;
    }
    client->api = api;
    return client;
}

static void end_transfer(struct http_client *client, int number)
{
    struct transfer *transfer = client->transfers[number];
    if (!transfer)
        return;
    if (transfer->easy)
        client->api.curl_multi_remove_handle(client->multi, transfer->easy);
    client->api.curl_easy_cleanup(transfer->easy);
    client->api.curl_mime_free(transfer->form);
    client->api.curl_slist_free_all(transfer->headers);
    free(transfer);
    client->transfers[number] = NULL;
}

static void end_all_transfers(struct http_client *client)
{
    for (int number = 0; number < HTTP_MAX_TRANSFERS; number++)
        end_transfer(client, number);
}

void http_client_free(struct http_client *client)
{
    if (!client)
        return;
    end_all_transfers(client);
    client->api.curl_multi_cleanup(client->multi);
    client->api.curl_global_cleanup();
    free(client);
}

static curl_socket_t open_socket(void *context UNUSED, curlsocktype purpose UNUSED, struct curl_sockaddr *address)
{
    return socket(address->family, address->socktype | SOCK_CLOEXEC, address->protocol);
}

static size_t take_reply(const char *bytes, size_t unit UNUSED, size_t count, void *context)
{
    struct transfer *transfer = context;
    long status = 0;
    if (transfer->take_body &&
        transfer->api->curl_easy_getinfo(transfer->easy, CURLINFO_RESPONSE_CODE, &status) == CURLE_OK && status == 200)
        return transfer->take_body(transfer->body_context, bytes, count) ? count : 0;
    size_t room = sizeof(transfer->response.text) - 1;
    if (transfer->reply_bytes < room)
        memcpy(transfer->response.text + transfer->reply_bytes, bytes, MIN(count, room - transfer->reply_bytes));
    transfer->reply_bytes += count;
    transfer->response.text_bytes = MIN(transfer->reply_bytes, room);
    return transfer->reply_bytes <= MAX_REPLY_BYTES ? count : 0;
}

static size_t take_grpc_header(const char *line, size_t unit UNUSED, size_t length, void *status)
{
    grpc_status_take_header(status, line, length);
    return length;
}

#define SET(option, value) (api->curl_easy_setopt(transfer->easy, option, value) == CURLE_OK)

static bool set_body(const struct curl_api *api, struct transfer *transfer, const struct http_request *request)
{
    transfer->api = api;
    transfer->take_body = request->take_body;
    transfer->body_context = request->body_context;
    if (request->take_body)
        return true;
    if (!request->part_count)
        return SET(CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)request->body_size) &&
               SET(CURLOPT_COPYPOSTFIELDS, request->body);
    transfer->form = api->curl_mime_init(transfer->easy);
    for (size_t i = 0; i < request->part_count; i++) {
        const struct http_part *given = &request->parts[i];
        curl_mimepart *part = api->curl_mime_addpart(transfer->form);
        if (!part || api->curl_mime_name(part, given->name) || api->curl_mime_filename(part, given->file_name) ||
            api->curl_mime_type(part, given->content_type) || api->curl_mime_data(part, given->bytes, given->size))
            return false;
    }
    return SET(CURLOPT_MIMEPOST, transfer->form);
}

static bool set_headers(const struct curl_api *api, struct transfer *transfer, const struct http_request *request)
{
    /* Waiting for "100 Continue" costs a round trip, and a whole second where a server ignores it. */
    transfer->headers = api->curl_slist_append(NULL, "Expect:");
    for (size_t i = 0; transfer->headers && i < request->header_count; i++) {
        if (!api->curl_slist_append(transfer->headers, request->headers[i]))
            return false;
    }
    return transfer->headers && SET(CURLOPT_HTTPHEADER, transfer->headers) &&
           SET(CURLOPT_USERAGENT, "quartet/" QUARTET_VERSION);
}

static bool set_tls(const struct curl_api *api, struct transfer *transfer, const struct http_tls *tls)
{
    api->curl_easy_setopt(transfer->easy, OPTION_CA_CACHE_TIMEOUT, 0L);
    if (tls->ca_file)
        api->curl_easy_setopt(transfer->easy, CURLOPT_CAPATH, NULL);
    return (!tls->ca_file || SET(CURLOPT_CAINFO, tls->ca_file)) &&
           (!tls->certificate_file || SET(CURLOPT_SSLCERT, tls->certificate_file)) &&
           (!tls->key_file || SET(CURLOPT_SSLKEY, tls->key_file)) &&
           /* An encrypted key must fail, not ask on the host's terminal. */
           SET(CURLOPT_KEYPASSWD, "") && SET(CURLOPT_SSL_VERIFYPEER, tls->skip_verification ? 0L : 1L) &&
           SET(CURLOPT_SSL_VERIFYHOST, tls->skip_verification ? 0L : 2L);
}

static bool set_connection(const struct curl_api *api, struct transfer *transfer, const struct http_request *request)
{
    /* libcurl reads every other proxy variable in both cases. */
    const char *proxy = text_starts_with(request->url, "http:") && !getenv("http_proxy") ? getenv("HTTP_PROXY") : NULL;
    long timeout_ms = (long)MAX(request->timeout_ns / NS_PER_MS, 1);
    api->curl_easy_setopt(transfer->easy, OPTION_QUICK_EXIT, 1L);
    return SET(CURLOPT_URL, request->url) && SET(CURLOPT_UNIX_SOCKET_PATH, request->socket_path) &&
           SET(CURLOPT_PROXY, request->socket_path ? "" : proxy) && SET(CURLOPT_NOSIGNAL, 1L) &&
           SET(CURLOPT_OPENSOCKETFUNCTION, open_socket) && SET(CURLOPT_TIMEOUT_MS, timeout_ms) &&
           SET(CURLOPT_CONNECTTIMEOUT_MS, MIN(timeout_ms, CONNECT_TIMEOUT_MS)) &&
           SET(CURLOPT_MAXAGE_CONN, MAX_IDLE_S) && SET(CURLOPT_WRITEFUNCTION, take_reply) &&
           SET(CURLOPT_WRITEDATA, transfer) && SET(CURLOPT_ERRORBUFFER, transfer->failure);
}

/* Each call has a connection of its own, since libcurl 7.88 fails a second request on one that began as HTTP/2. */
static bool set_grpc(const struct curl_api *api, struct transfer *transfer)
{
    return SET(CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_2_PRIOR_KNOWLEDGE) && SET(CURLOPT_FRESH_CONNECT, 1L) &&
           SET(CURLOPT_FORBID_REUSE, 1L) && SET(CURLOPT_HTTPPROXYTUNNEL, 1L) &&
           SET(CURLOPT_HEADERFUNCTION, take_grpc_header) && SET(CURLOPT_HEADERDATA, &transfer->response.grpc);
}

static struct tls_versions read_tls_versions(const struct http_tls *tls)
{
    const char *paths[] = {tls->ca_file, tls->certificate_file, tls->key_file};
    struct tls_versions versions = {0};
    for (size_t i = 0; i < ARRAY_LENGTH(paths); i++) {
        struct stat status;
        if (paths[i] && stat(paths[i], &status) == 0)
            versions.files[i] = (typeof(versions.files[i])){status.st_ino, status.st_size, status.st_ctim};
    }
    return versions;
}

/* A connection that is in steady use never ends, and a resumed session shows no certificate, so either would carry old
 * credentials on. And a timeout over HTTP/2 ends only its stream, which leaves a dead connection to be used again. */
static void drop_stale_connections(struct http_client *client, const struct http_tls *tls)
{
    for (int number = 0; number < HTTP_MAX_TRANSFERS; number++) {
        if (client->transfers[number])
            return;
    }
    struct tls_versions versions = read_tls_versions(tls);
    bool is_stale = client->may_have_dead_connection || memcmp(&versions, &client->tls_versions, sizeof(versions)) != 0;
    CURLM *multi = is_stale ? multi_new(&client->api) : NULL;
    if (!multi)
        return;
    client->api.curl_multi_cleanup(client->multi);
    client->multi = multi;
    client->tls_versions = versions;
    client->may_have_dead_connection = false;
}

int http_client_start(struct http_client *client, const struct http_request *request, struct error *error)
{
    drop_stale_connections(client, &request->tls);
    int number = 0;
    while (number < HTTP_MAX_TRANSFERS && client->transfers[number])
        number++;
    if (number == HTTP_MAX_TRANSFERS)
        return error_set(error, "too many requests at once");
    const struct curl_api *api = &client->api;
    struct transfer *transfer = client->transfers[number] = calloc(1, sizeof(*transfer));
    if (transfer && (transfer->easy = api->curl_easy_init()) && set_connection(api, transfer, request) &&
        set_tls(api, transfer, &request->tls) && set_headers(api, transfer, request) &&
        set_body(api, transfer, request) && (!request->is_grpc || set_grpc(api, transfer)) &&
        api->curl_multi_add_handle(client->multi, transfer->easy) == CURLM_OK)
        return number;
    end_transfer(client, number);
    return error_set(error, "libcurl cannot make the request: out of memory, or built without a feature");
}

/* libcurl quotes a proxy variable that it cannot use. A password there may hold any character, and a text that fills
 * the buffer may have lost the '@' that ends it. */
static void copy_without_credentials(char *text, size_t text_bytes, const char *failure)
{
    const char *quote = strcasestr(failure, "proxy") ? strchr(failure, '\'') : NULL;
    const char *rest = NULL;
    if (quote)
        rest = strlen(failure) >= CURL_ERROR_SIZE - 2 ? "'" : strrchr(quote, '@');
    if (rest)
        snprintf(text, text_bytes, "%.*s'***%s", (int)(quote - failure), failure, rest);
    else
        snprintf(text, text_bytes, "%s", failure);
}

static void read_result(const struct curl_api *api, struct transfer *transfer, CURLcode code)
{
    struct http_response *response = &transfer->response;
    long status = 0;
    long request_bytes = 0;
    curl_off_t retry_after_s = 0;
    api->curl_easy_getinfo(transfer->easy, CURLINFO_REQUEST_SIZE, &request_bytes);
    api->curl_easy_getinfo(transfer->easy, CURLINFO_RESPONSE_CODE, &status);
    api->curl_easy_getinfo(transfer->easy, CURLINFO_RETRY_AFTER, &retry_after_s);
    /* The status line is the server's verdict, even if the rest of its reply broke off. */
    response->status = status >= 200 ? (int)status : 0;
    response->retry_after_ns = (uint64_t)MIN(MAX(retry_after_s, 0), INT32_MAX) * NS_PER_S;
    response->was_sent = response->status || request_bytes > 0;
    response->broke_off = code != CURLE_OK;
    response->timed_out = code == CURLE_OPERATION_TIMEDOUT;
    if (response->status)
        return;
    response->tls_rejected =
        code == CURLE_PEER_FAILED_VERIFICATION || code == CURLE_SSL_CERTPROBLEM || code == CURLE_SSL_CACERT_BADFILE;
    copy_without_credentials(response->text, sizeof(response->text),
                             transfer->failure[0] ? transfer->failure : api->curl_easy_strerror(code));
}

static int take_finished(struct http_client *client, struct http_response *response)
{
    int left;
    CURLMsg *message = client->api.curl_multi_info_read(client->multi, &left);
    for (int number = 0; message && number < HTTP_MAX_TRANSFERS; number++) {
        struct transfer *transfer = client->transfers[number];
        if (transfer && transfer->easy == message->easy_handle) {
            CURLcode code = message->data.result;
            read_result(&client->api, transfer, code);
            *response = transfer->response;
            client->may_have_dead_connection |= code == CURLE_OPERATION_TIMEDOUT;
            end_transfer(client, number);
            return number;
        }
    }
    return -1;
}

int http_client_wait(struct http_client *client, int cancel_fd, struct http_response *response)
{
    struct curl_waitfd cancel = {cancel_fd, CURL_WAIT_POLLIN, 0};
    for (;;) {
        int running;
        if (client->api.curl_multi_perform(client->multi, &running) != CURLM_OK)
            break;
        int number = take_finished(client, response);
        if (number >= 0)
            return number;
        if (!running || cancel.revents ||
            client->api.curl_multi_poll(client->multi, &cancel, 1, 60000, NULL) != CURLM_OK)
            break;
    }
    end_all_transfers(client);
    return -1;
}
