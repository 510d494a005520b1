/* Parca's WriteRaw call, through its JSON gateway, which gives ordinary HTTP statuses. */
#include <string.h>

#include "deliver/backend.h"
#include "net/base64.h"

static const struct view views[] = {
    {"process_cpu", PROFILE_CPU, .value_count = 2},
    {"memory", PROFILE_ALLOC, .value_count = 2},
    {"memory", PROFILE_ALLOC, .first_value = 2, .value_count = 2, .is_state = true},
    {"memory", PROFILE_ALLOC, .first_value = ALLOC_VALUE_TOUCHED_PAGES, .value_count = 2},
    {"mutex", PROFILE_LOCK, .value_count = 2},
    {"off_cpu", PROFILE_OFFCPU, .value_count = 2},
    {"task_wait", PROFILE_OFFCPU, .first_value = OFFCPU_VALUE_TASK_WAIT, .value_count = 1,
     .period_type = {"task_wait", "nanoseconds"}},
};

/* Parca keeps only the labels of a series. */
static const struct label_rule labels[] = {
    {NULL, LABEL_ON_SERIES, NULL},
};

static const struct series_rules rules = {
    .views = views,
    .view_count = ARRAY_LENGTH(views),
    .labels = labels,
    .series_attributes = LABEL_ON_SERIES,
    .other_attributes = LABEL_DROPPED,
    .plain_labels = true,
    .packing = PACKING_MANY_SERIES,
    /* It has to read a request within 5 s. */
    .max_request_bytes = 2 * MIB,
    .max_request_samples = 50000,
};

static json_t *make_series(const struct piece *piece)
{
    struct label own[SERIES_MAX_LABELS];
    size_t count = piece_labels(piece, own);
    json_t *pairs = json_pack("[{ssss}]", "name", "__name__", "value", piece->view->name);
    for (size_t i = 0; i < count; i++)
        json_array_append_new(pairs, json_pack("{ssss}", "name", own[i].key, "value", own[i].value));
    char *encoded = base64_encode(piece->profile.bytes, piece->profile.size);
    json_t *series = encoded && json_array_size(pairs) == count + 1
                         ? json_pack("{s{sO}s[{ss}]}", "labels", "labels", pairs, "samples", "raw_profile", encoded)
                         : NULL;
    json_decref(pairs);
    free(encoded);
    return series;
}

static int post_profiles(const struct payload *payload, struct transport *transport, struct error *error)
{
    static const char *const headers[] = {"Content-Type: application/json", NULL};
    json_t *series = json_array();
    for (size_t i = 0; i < payload->pieces.count; i++)
        json_array_append_new(series, make_series(&payload->pieces.items[i]));
    bool complete = json_array_size(series) == payload->pieces.count;
    char *body = backend_json_text(json_pack("{so}", "series", series));
    struct post post = {.headers = headers, .body = body, .body_size = body ? strlen(body) : 0};
    int result = body && complete ? transport->send(transport, &post, error) : error_no_memory(error);
    free(body);
    return result;
}

const struct backend parca_backend = {
    .name = "parca",
    .route = "/api/profiles/writeraw",
    .series = &rules,
    .post = post_profiles,
};
