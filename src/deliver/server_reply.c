#include "deliver/server_reply.h"

#include <jansson.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "deliver/secret_text.h"

static enum verdict judge_status(const struct http_response *response)
{
    int status = response->status;
    switch (status) {
    case 0:
        return response->tls_rejected ? VERDICT_DENIED : VERDICT_UNAVAILABLE;
    case 401:
    case 403:
    case 404:
    case 405:
    case 407:
    case 501:
        return VERDICT_DENIED;
    case 413:
        return VERDICT_TOO_LARGE;
    case 429:
        return VERDICT_THROTTLED;
    case 408:
    case 425:
    case 502:
    case 503:
    case 504:
        return VERDICT_UNAVAILABLE;
    default:
        return status < 300   ? VERDICT_ACCEPTED
               : status < 400 ? VERDICT_DENIED
               : status < 500 ? VERDICT_REFUSED
                              : VERDICT_SERVER_ERROR;
    }
}

enum verdict server_reply_judge(const struct backend *backend, const struct http_response *response)
{
    enum verdict verdict = judge_status(response);
    return backend->judge && response->status ? backend->judge(response, verdict) : verdict;
}

void server_reply_describe(const struct http_response *response, const struct access *access, struct error *description)
{
    json_t *root = json_loads(response->text, 0, NULL);
    char raw[sizeof(response->text)];
    snprintf(raw, sizeof(raw), "%s", json_string_value(json_object_get(root, "message")) ?: response->text);
    json_decref(root);
    access_redact(access, raw);
    for (char *blank = raw; (blank = strpbrk(blank, "\r\n\t"));)
        *blank = ' ';
    char words[400];
    text_clean(words, sizeof(words), secret_text_trim(raw), sizeof(raw));

    if (!response->status)
        error_set(description, "%s", words);
    else if (response->status / 100 == 3)
        error_set(description, "HTTP %d, a redirect, which Quartet never follows; give the final URL",
                  response->status);
    else
        error_set(description, "HTTP %d%s%s", response->status, words[0] ? ": " : "", words);
}
