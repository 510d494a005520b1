#include "process/kube/api_client.h"

#include <ctype.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "net/http_client.h"
#include "process/kube/reply_reader.h"

#define LIST_TIMEOUT_NS (30 * NS_PER_S)
#define MAX_WATCH_S 15

struct api_client {
    struct api_client_config config;
    struct http_client *http;
    int cancel_fd;
    char server[512];
};

struct api_client *api_client_new(const struct api_client_config *config, int cancel_fd, struct error *error)
{
    const char *host = getenv("KUBERNETES_SERVICE_HOST"), *port = getenv("KUBERNETES_SERVICE_PORT");
    if (!config->server && (!host || !port)) {
        error_set(error, "--kube-watch: this is not a pod, so name the API server with --kube-api");
        return NULL;
    }
    struct api_client *client = malloc(sizeof(*client));
    if (!client) {
        error_no_memory(error);
        return NULL;
    }
    *client = (struct api_client){.config = *config, .http = http_client_new(error), .cancel_fd = cancel_fd};
    if (config->server)
        snprintf(client->server, sizeof(client->server), "%s", config->server);
    else
        snprintf(client->server, sizeof(client->server), strchr(host, ':') ? "https://[%s]:%s" : "https://%s:%s", host,
                 port);
    for (size_t length = strlen(client->server); length && client->server[length - 1] == '/';)
        client->server[--length] = '\0';
    if (client->http)
        return client;
    free(client);
    return NULL;
}

void api_client_free(struct api_client *client)
{
    if (client)
        http_client_free(client->http);
    free(client);
}

static void write_escaped(FILE *url, const char *value)
{
    for (; *value; value++)
        fprintf(url, isalnum((unsigned char)*value) || strchr("-._", *value) ? "%c" : "%%%02X", (unsigned char)*value);
}

static char *make_url(const struct api_client *client, const char *query, const char *version)
{
    char *text = NULL;
    size_t length;
    FILE *url = open_memstream(&text, &length);
    if (!url)
        return NULL;
    fprintf(url, "%s/api/v1/pods?fieldSelector=spec.nodeName%%3D", client->server);
    write_escaped(url, client->config.node);
    fprintf(url, "%s&resourceVersion=", query);
    write_escaped(url, version);
    fclose(url);
    return text;
}

/* A quiet watch and a dead one look the same, so watches are short: the server's ending one is its sign of life. A
 * dead one leaves a third of the timeout for a new list. */
static unsigned watch_seconds(const struct api_client *client)
{
    return (unsigned)MIN(client->config.timeout_ns / 2 / NS_PER_S, MAX_WATCH_S);
}

static bool take_bytes(void *reader, const char *bytes, size_t count)
{
    reply_reader_feed(reader, bytes, count);
    return true;
}

static int judge(const struct http_response *response, struct error *error)
{
    if (!response->status)
        return error_set(error, "%s", response->text);
    if (response->status == 200)
        return response->broke_off ? error_set(error, "the API server fell silent, or its reply broke off") : 0;
    json_t *verdict = json_loads(response->text, 0, NULL);
    const char *message = json_string_value(json_object_get(verdict, "message"));
    error_set(error, "the API server answered %d: %s", response->status, message ? message : "");
    json_decref(verdict);
    return -1;
}

static int get_pods(struct api_client *client, const char *query, const char *version, struct reply_reader *reader,
                    struct error *error)
{
    char authorization[8192] = "Authorization: Bearer ";
    char *token = authorization + strlen(authorization);
    file_read_text(AT_FDCWD, client->config.token_file, token, sizeof(authorization) - (size_t)(token - authorization));
    token[strcspn(token, " \t\r\n")] = '\0';

    char *url = make_url(client, query, version);
    struct http_request request = {
        .url = url,
        .headers = (const char *[]){"Accept: application/json", authorization},
        .header_count = token[0] ? 2 : 1,
        .tls.ca_file = access(client->config.ca_file, F_OK) == 0 ? client->config.ca_file : NULL,
        .timeout_ns = reader->is_list ? LIST_TIMEOUT_NS : watch_seconds(client) * NS_PER_S * 4 / 3,
        .take_body = take_bytes,
        .body_context = reader};
    struct http_response response;
    int status = url ? http_client_start(client->http, &request, error) : error_no_memory(error);
    if (status >= 0 && http_client_wait(client->http, client->cancel_fd, &response) < 0)
        status = error_set_errno(error, ECANCELED, "no reply");
    if (status >= 0)
        status = judge(&response, error);
    explicit_bzero(authorization, sizeof(authorization));
    if (reader->skipped)
        log_warning(client->config.log,
                    "some pods' labels may be missing or old: the API server sent %zu too large to read",
                    reader->skipped);
    free(url);
    return status;
}

int api_client_list_pods(struct api_client *client, char version[API_VERSION_BYTES], api_take_fn *take, void *context,
                         struct error *error)
{
    struct reply_reader reader = {.is_list = true, .take = take, .context = context};
    /* Version 0 comes from the server's cache. For any other, it may read the whole cluster's pods from etcd. */
    int status = get_pods(client, "", "0", &reader, error);
    json_t *list = reply_reader_finish(&reader);
    const char *found = json_string_value(json_object_get(json_object_get(list, "metadata"), "resourceVersion"));
    snprintf(version, API_VERSION_BYTES, "%s", status == 0 && found ? found : "");
    json_decref(list);
    return status == 0 && !version[0] ? error_set(error, "the reply is no whole list of pods") : status;
}

int api_client_watch_pods(struct api_client *client, const char *version, api_take_fn *take, void *context,
                          struct error *error)
{
    struct reply_reader reader = {.take = take, .context = context};
    char query[80];
    snprintf(query, sizeof(query), "&watch=1&allowWatchBookmarks=1&timeoutSeconds=%u", watch_seconds(client));
    int status = get_pods(client, query, version, &reader, error);
    json_decref(reply_reader_finish(&reader));
    return status;
}
