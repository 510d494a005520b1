/* Pyroscope's /ingest route, which takes one profile a request and derives its name from the sample types. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "deliver/backends/pyroscope.h"
#include "net/url.h"

#define MAX_SERVICE_BYTES 256

/* "app{service_name=value}", which has no escapes: the first takes few characters, and the second nearly all. */
static void write_name(char *name, size_t name_bytes, const char *service)
{
    char value[MAX_SERVICE_BYTES];
    char app[MAX_SERVICE_BYTES];
    size_t length = text_clean(value, sizeof(value), service, strlen(service));
    for (size_t i = 0; i < length; i++) {
        app[i] = text_is_letter_or_digit(value[i]) || strchr("_.-/", value[i]) ? value[i] : '_';
        value[i] = strchr(",{}", value[i]) ? '_' : value[i];
    }
    app[length] = '\0';
    if (strcmp(app, value) == 0)
        snprintf(name, name_bytes, "%s{}", app);
    else
        snprintf(name, name_bytes, "%s{service_name=%s}", app, value);
}

/* The server names a profile after words in its types' aliases, which have no other effect. NULL keeps its own. */
static const char *aliases_for(const struct view *view)
{
    if (view->kind == PROFILE_OFFCPU && view->first_value != OFFCPU_VALUE_TASK_WAIT)
        return "{\"contentions\":{\"display-name\":\"block_count\"},\"delay\":{\"display-name\":\"block_duration\"}}";
    if (view->kind == PROFILE_ALLOC && view->first_value == ALLOC_VALUE_TOUCHED_PAGES)
        return "{\"touched_pages\":{\"display-name\":\"objects\"},\"touched_space\":{\"display-name\":\"space\"}}";
    return NULL;
}

static int post_profile(const struct payload *payload, struct transport *transport, struct error *error)
{
    const struct piece *piece = &payload->pieces.items[0];
    const char *aliases = aliases_for(piece->view);
    struct label own[SERIES_MAX_LABELS];
    char name[2 * MAX_SERVICE_BYTES + 32];
    char escaped[3 * sizeof(name)];
    char query[sizeof(escaped) + 128];
    write_name(name, sizeof(name), piece_labels(piece, own) ? own[0].value : "unknown");
    url_escape(escaped, sizeof(escaped), name);
    snprintf(query, sizeof(query), "name=%s&from=%" PRIu64 "&until=%" PRIu64 "&spyName=quartet", escaped,
             payload->batch->start_ns, payload->batch->end_ns);
    struct http_part parts[] = {
        {"profile", "profile.pprof", "application/octet-stream", piece->profile.bytes, piece->profile.size},
        {"sample_type_config", "sample_type_config.json", "application/json", aliases, aliases ? strlen(aliases) : 0},
    };
    struct post post = {.query = query, .parts = parts, .part_count = aliases ? 2 : 1};
    return transport->send(transport, &post, error);
}

/* This route answers 422 also when its storage is down, and only the words tell. */
static void judge(const struct http_response *response, struct server_reply *reply)
{
    enum verdict by_status = reply->verdict;
    pyroscope_judge(response, reply);
    bool was_sound = strstr(reply->words, "pushing IngestInput") && !strstr(reply->words, "invalid_argument");
    if (by_status == VERDICT_REFUSED && reply->verdict == VERDICT_REFUSED && was_sound)
        reply->verdict = VERDICT_SERVER_ERROR;
}

const struct backend pyroscope_ingest_backend = {
    .name = "pyroscope-ingest",
    .route = "/ingest",
    .series = &pyroscope_rules,
    .post = post_profile,
    .judge = judge,
};
