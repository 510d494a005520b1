#include "process/kube/api_client.h"

#include <ctype.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "net/http_client.h"

/* The server stores no object above 1.5 MiB, and an ordinary pod takes 10 KiB. */
#define MAX_DOCUMENT_BYTES (4 * MIB)
#define LIST_TIMEOUT_NS (30 * NS_PER_S)
#define WATCH_TIMEOUT_NS (330 * NS_PER_S)

struct api_client {
    struct pod_watch_config config;
    struct http_client *http;
    int cancel_fd;
    char server[512];
};

struct api_client *api_client_new(const struct pod_watch_config *config, int cancel_fd, struct error *error)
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

static char *make_url(const struct api_client *client, const char *query, const char *value)
{
    char *text = NULL;
    size_t length;
    FILE *url = open_memstream(&text, &length);
    if (!url)
        return NULL;
    fprintf(url, "%s/api/v1/pods?fieldSelector=spec.nodeName%%3D", client->server);
    write_escaped(url, client->config.node);
    fprintf(url, "&%s", query);
    write_escaped(url, value);
    fclose(url);
    return text;
}

struct reply {
    bool by_line;
    void (*take)(void *context, const json_t *document);
    void *context;
    ARRAY_OF(char) text;
    bool is_broken;
};

static void take_document(struct reply *reply)
{
    json_t *document = reply->text.count ? json_loadb(reply->text.items, reply->text.count, 0, NULL) : NULL;
    if (document)
        reply->take(reply->context, document);
    reply->is_broken |= reply->text.count && !document;
    json_decref(document);
    reply->text.count = 0;
}

static bool take_bytes(void *context, const char *bytes, size_t count)
{
    struct reply *reply = context;
    for (size_t i = 0; i < count && !reply->is_broken; i++) {
        if (reply->by_line && bytes[i] == '\n')
            take_document(reply);
        else
            reply->is_broken = reply->text.count == MAX_DOCUMENT_BYTES || !array_push(&reply->text, bytes[i]);
    }
    return !reply->is_broken;
}

static int judge(const struct http_response *response, struct reply *reply, struct error *error)
{
    if (!response->status)
        return error_set(error, "%s", response->text);
    if (response->status != 200) {
        json_t *verdict = json_loads(response->text, 0, NULL);
        const char *message = json_string_value(json_object_get(verdict, "message"));
        error_set(error, "the API server answered %d: %s", response->status, message ? message : "");
        json_decref(verdict);
        return -1;
    }
    if (!reply->by_line)
        take_document(reply);
    return reply->is_broken ? error_set(error, "the API server's reply is too large, or not JSON") : 0;
}

int api_client_get_pods(struct api_client *client, const char *query, const char *value, bool by_line,
                        void (*take)(void *context, const json_t *document), void *context, struct error *error)
{
    char authorization[8192] = "Authorization: Bearer ";
    char *token = authorization + strlen(authorization);
    file_read_text(AT_FDCWD, client->config.token_file, token, sizeof(authorization) - (size_t)(token - authorization));
    token[strcspn(token, " \t\r\n")] = '\0';

    struct reply reply = {.by_line = by_line, .take = take, .context = context};
    char *url = make_url(client, query, value);
    struct http_request request = {.url = url,
                                   .headers = (const char *[]){"Accept: application/json", authorization},
                                   .header_count = token[0] ? 2 : 1,
                                   .tls.ca_file =
                                       access(client->config.ca_file, F_OK) == 0 ? client->config.ca_file : NULL,
                                   .timeout_ns = by_line ? WATCH_TIMEOUT_NS : LIST_TIMEOUT_NS,
                                   .take_body = take_bytes,
                                   .body_context = &reply};
    struct http_response response;
    int status = url ? http_client_start(client->http, &request, error) : error_no_memory(error);
    if (status >= 0 && http_client_wait(client->http, client->cancel_fd, &response) < 0)
        status = error_set_errno(error, ECANCELED, "no reply");
    if (status >= 0)
        status = judge(&response, &reply, error);
    explicit_bzero(authorization, sizeof(authorization));
    array_clear(&reply.text);
    free(url);
    return status;
}
