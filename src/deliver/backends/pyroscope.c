/* Pyroscope's Push call. It stores the good profiles of a request that it answers with an error, so each request
 * holds just one: then the answer says exactly what to send again. */
#include "deliver/backends/pyroscope.h"

#include <string.h>

#include "proto/pyroscope_push.pb-c.h"

/* The server's page takes a unit from a list of the types that it knows, and shows nanoseconds of any other type as a
 * count. So off-CPU time goes as "block". Bytes are understood for every type. */
static const struct view views[] = {
    {"process_cpu", PROFILE_CPU, .value_count = 2},
    {"memory", PROFILE_ALLOC, .value_count = 4},
    {"memory", PROFILE_ALLOC, .first_value = ALLOC_VALUE_TOUCHED_PAGES, .value_count = 2},
    {"mutex", PROFILE_LOCK, .value_count = 2},
    {"block", PROFILE_OFFCPU, .value_count = 2, .types = {{"contentions", "count"}, {"delay", "nanoseconds"}},
     .period_type = {"contentions", "count"}},
    {"task_wait", PROFILE_OFFCPU, .first_value = OFFCPU_VALUE_TASK_WAIT, .value_count = 1,
     .period_type = {"task_wait", "nanoseconds"}},
};

/* The server makes series of sample labels itself, so one request serves a whole service. */
static const struct label_rule labels[] = {
    {"service_name", LABEL_ON_SERIES, NULL},
    /* Its one exception, by which Grafana links a span. Until June 2026 it would make a series of each trace_id. */
    {"span_id", LABEL_ON_SAMPLES, NULL},
    {NULL, LABEL_ON_SAMPLES, NULL},
};

const struct series_rules pyroscope_rules = {
    .views = views,
    .view_count = ARRAY_LENGTH(views),
    .labels = labels,
    .series_attributes = LABEL_ON_SAMPLES,
    .other_attributes = LABEL_DROPPED,
    .plain_labels = true,
    .packing = PACKING_ONE_PROFILE,
    /* Half of the default burst of the server's rate limit, and its limit on samples. */
    .max_request_bytes = MIB,
    .max_request_samples = 16000,
    .needs_distinct_times = true,
};

void pyroscope_judge(const struct http_response *response UNUSED, struct server_reply *reply)
{
    static const struct {
        const char *words;
        enum verdict verdict;
    } reasons[] = {
        {"outside of ingestion window", VERDICT_EXPIRED},       {"exceeds the size limit", VERDICT_TOO_LARGE},
        {"payload size exceeds limit", VERDICT_TOO_LARGE},      {"exceeds maximum allowed size", VERDICT_TOO_LARGE},
        {"exceeds the samples count limit", VERDICT_TOO_LARGE},
    };
    for (size_t i = 0; reply->verdict == VERDICT_REFUSED && i < ARRAY_LENGTH(reasons); i++) {
        if (strstr(reply->words, reasons[i].words))
            reply->verdict = reasons[i].verdict;
    }
    /* Unlike the rate limit, with which it shares its status, this one does not pass by waiting. */
    if (reply->verdict == VERDICT_THROTTLED && strstr(reply->words, "active series limit exceeded"))
        reply->verdict = VERDICT_REFUSED;
}

static Push__V1__LabelPair label_pair(const char *name, const char *value)
{
    Push__V1__LabelPair pair = PUSH__V1__LABEL_PAIR__INIT;
    pair.name = (char *)name;
    pair.value = (char *)value;
    return pair;
}

static int post_profile(const struct payload *payload, struct transport *transport, struct error *error)
{
    static const char *const headers[] = {"Content-Type: application/proto", NULL};
    const struct piece *piece = &payload->pieces.items[0];
    struct label own[SERIES_MAX_LABELS];
    /* Without __delta__, the older storage takes allocations for running totals. */
    Push__V1__LabelPair pairs[] = {label_pair("__name__", piece->view->name), label_pair("__delta__", "false"),
                                   label_pair("service_name", piece_labels(piece, own) ? own[0].value : "unknown")};
    Push__V1__RawSample sample = PUSH__V1__RAW_SAMPLE__INIT;
    sample.raw_profile = (ProtobufCBinaryData){piece->profile.size, piece->profile.bytes};
    Push__V1__RawProfileSeries series = PUSH__V1__RAW_PROFILE_SERIES__INIT;
    series.labels = (Push__V1__LabelPair *[]){&pairs[0], &pairs[1], &pairs[2]};
    series.n_labels = ARRAY_LENGTH(pairs);
    series.samples = (Push__V1__RawSample *[]){&sample};
    series.n_samples = 1;
    Push__V1__PushRequest request = PUSH__V1__PUSH_REQUEST__INIT;
    request.series = (Push__V1__RawProfileSeries *[]){&series};
    request.n_series = 1;

    uint8_t *body = malloc(push__v1__push_request__get_packed_size(&request));
    if (!body)
        return error_no_memory(error);
    struct post post = {.headers = headers, .body = body, .body_size = push__v1__push_request__pack(&request, body)};
    int result = transport->send(transport, &post, error);
    free(body);
    return result;
}

const struct backend pyroscope_backend = {
    .name = "pyroscope",
    .route = "/push.v1.PusherService/Push",
    .series = &pyroscope_rules,
    .post = post_profile,
    .judge = pyroscope_judge,
};
