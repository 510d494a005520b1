#include "net/url.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/un.h>

#include "base/text.h"
#include "net/curl_api.h"

static int parse_socket(struct url *url, const char *path, struct error *error)
{
    if (text_starts_with(path, "//"))
        path += 2;
    if (path[0] != '/')
        return error_set(error, "a socket is written unix:///absolute/path");
    if (strlen(path) >= sizeof(((struct sockaddr_un *)0)->sun_path))
        return error_set(error, "the socket's path is too long");
    url->origin = strdup("http://localhost");
    url->host = strdup("localhost");
    url->path = strdup("/");
    url->socket_path = strdup(path);
    return url->origin && url->host && url->path && url->socket_path ? 0 : error_no_memory(error);
}

static int join_parts(struct url *url, const struct curl_api *api, CURLU *parsed, struct error *error)
{
    static const CURLUPart wanted[] = {CURLUPART_SCHEME, CURLUPART_HOST, CURLUPART_PORT,    CURLUPART_PATH,
                                       CURLUPART_QUERY,  CURLUPART_USER, CURLUPART_PASSWORD};
    char *parts[CURLUPART_QUERY + 1] = {0};
    for (size_t i = 0; i < ARRAY_LENGTH(wanted); i++) {
        bool decoded = wanted[i] == CURLUPART_USER || wanted[i] == CURLUPART_PASSWORD;
        api->curl_url_get(parsed, wanted[i], &parts[wanted[i]], decoded ? CURLU_URLDECODE : 0);
    }
    const char *port = parts[CURLUPART_PORT];
    const char *query = parts[CURLUPART_QUERY];
    const char *user = parts[CURLUPART_USER];
    const char *password = parts[CURLUPART_PASSWORD];
    bool complete = parts[CURLUPART_SCHEME] && parts[CURLUPART_HOST] && parts[CURLUPART_PATH] &&
                    (url->origin = text_format("%s://%s%s%s", parts[CURLUPART_SCHEME], parts[CURLUPART_HOST],
                                               port ? ":" : "", port ? port : "")) &&
                    (url->host = strdup(parts[CURLUPART_HOST])) && (url->path = strdup(parts[CURLUPART_PATH])) &&
                    (!query || (url->query = strdup(query))) &&
                    (!user || (url->credentials = text_format("%s:%s", user, password ? password : "")));
    int result = complete ? 0 : error_no_memory(error);
    if (port && strcmp(port, "0") == 0)
        result = error_set(error, "the port must be from 1 to 65535");
    for (size_t i = 0; i < ARRAY_LENGTH(parts); i++)
        api->curl_free(parts[i]);
    return result;
}

static int parse_http(struct url *url, const char *text, struct error *error)
{
    /* libcurl would take the first part of "http:///path" for the host. */
    if (strchr("/?#:", strstr(text, "://")[3]))
        return error_set(error, "the URL has no host");
    struct curl_api api;
    if (curl_api_load(&api, error) < 0)
        return -1;
    CURLU *parsed = api.curl_url();
    if (!parsed)
        return error_no_memory(error);
    CURLUcode code = api.curl_url_set(parsed, CURLUPART_URL, text, 0);
    int result = code == CURLUE_OK                ? join_parts(url, &api, parsed, error)
                 : code == CURLUE_BAD_PORT_NUMBER ? error_set(error, "the port must be from 1 to 65535")
                                                  : error_set(error, "the URL is malformed");
    api.curl_url_cleanup(parsed);
    return result;
}

int url_parse(struct url *url, const char *text, struct error *error)
{
    *url = (struct url){0};
    int result;
    if (!text_is_clean(text, strlen(text)))
        result = error_set(error, "the URL contains a control character or invalid UTF-8");
    else if (text_starts_with(text, "unix:"))
        result = parse_socket(url, text + strlen("unix:"), error);
    else if (strncasecmp(text, "http://", 7) != 0 && strncasecmp(text, "https://", 8) != 0)
        result = error_set(error, "the URL must start with http://, https:// or unix://");
    else if (strchr(text, ' '))
        result = error_set(error, "the URL contains a space");
    else
        result = parse_http(url, text, error);
    if (result < 0)
        url_clear(url);
    return result;
}

void url_clear(struct url *url)
{
    free(url->origin);
    free(url->host);
    free(url->path);
    free(url->query);
    free(url->credentials);
    free(url->socket_path);
    *url = (struct url){0};
}

void url_escape(char *output, size_t output_bytes, const char *input)
{
    size_t length = 0;
    for (; *input && length + 3 < output_bytes; input++) {
        if (text_is_letter_or_digit(*input) || strchr("-._~", *input))
            output[length++] = *input;
        else
            length += (size_t)snprintf(output + length, 4, "%%%02X", (unsigned char)*input);
    }
    output[length] = '\0';
}

void url_unescape(char *text)
{
    char *output = text;
    while (*text) {
        bool is_escape = text[0] == '%' && isxdigit((unsigned char)text[1]) && isxdigit((unsigned char)text[2]);
        long byte = is_escape ? strtol((char[]){text[1], text[2], '\0'}, NULL, 16) : 0;
        *output++ = (char)(byte ?: *text);
        text += byte ? 3 : 1;
    }
    *output = '\0';
}
