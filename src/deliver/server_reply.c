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

void server_reply_read(struct server_reply *reply, const struct backend *backend, const struct http_response *response)
{
    *reply = (struct server_reply){.verdict = judge_status(response), .retry_after_ns = response->retry_after_ns};
    bool is_redirect = response->status / 100 == 3;
    if (response->status)
        snprintf(reply->status, sizeof(reply->status), "HTTP %d%s", response->status,
                 is_redirect ? ", a redirect, which Quartet never follows" : "");
    if (is_redirect) {
        reply->hint = "give the final URL";
        return;
    }
    snprintf(reply->words, sizeof(reply->words), "%s", response->text);
    if (backend->judge)
        backend->judge(response, reply);
}

void server_reply_describe(const struct server_reply *reply, const struct access *access, struct error *description)
{
    json_t *root = json_loads(reply->words, 0, NULL);
    char raw[sizeof(reply->words)];
    snprintf(raw, sizeof(raw), "%s", json_string_value(json_object_get(root, "message")) ?: reply->words);
    json_decref(root);
    access_redact(access, raw);
    for (char *blank = raw; (blank = strpbrk(blank, "\r\n\t"));)
        *blank = ' ';
    char words[400];
    text_clean(words, sizeof(words), secret_text_trim(raw), sizeof(raw));
    error_set(description, "%s%s%s%s%s", reply->status, reply->status[0] && words[0] ? ": " : "", words,
              reply->hint ? "; " : "", reply->hint ?: "");
}
