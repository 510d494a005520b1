#include "deliver/uploader.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <xxhash.h>

#include "base/text.h"
#include "deliver/server_reply.h"

/* Bounds the memory of the requests that are under way together. */
#define MAX_BYTES_IN_FLIGHT (2 * MIB)
/* A throttled request that is smaller than this is not throttled for its size. */
#define MIN_THROTTLED_BYTES (64 * KIB)
#define MIN_REQUEST_BYTES KIB
#define DEFAULT_TIMEOUT_NS (30 * NS_PER_S)

struct uploader {
    struct destination destination;
    const struct backend *backend;
    char *url; /* with the route and the user's query */
    char *socket_path;
    struct access *access;
    struct http_client *client;
    uint64_t timeout_ns;
    bool compresses;
    bool has_warned;
    size_t max_request_bytes;
    size_t request_bytes; /* falls when the server objects, and creeps back up */
};

struct flight {
    struct item_range range;
    size_t plain_bytes;
};

/* One attempt at one batch. */
struct round {
    struct transport transport;
    struct uploader *uploader;
    struct attempt *attempt;
    struct request_plan *plan;
    enum verdict verdict; /* the first failure */
    bool is_halted;       /* no more requests start */
    bool proven;          /* the server has taken a request, so several may be under way */
    uint32_t next_item;
    uint32_t end_item;
    bool wraps;       /* it began in the middle, and the items before that are still to come */
    bool starts_over; /* some items have to go again, in smaller requests */
    struct flight flights[HTTP_MAX_TRANSFERS];
    size_t flight_count;
    size_t bytes_in_flight;
};

static int send_post(struct transport *transport, const struct post *post, struct error *error)
{
    struct uploader *uploader = CONTAINER_OF(transport, struct round, transport)->uploader;
    size_t access_count;
    const char *const *access = access_headers(uploader->access, &access_count);
    ARRAY_OF(const char *) headers = {0};
    bool fits = true;
    for (size_t i = 0; i < access_count; i++)
        fits &= array_push(&headers, access[i]);
    for (size_t i = 0; post->headers && post->headers[i]; i++)
        fits &= array_push(&headers, post->headers[i]);
    const char *joint = !post->query ? "" : strchr(uploader->url, '?') ? "&" : "?";
    char *url = text_format("%s%s%s", uploader->url, joint, post->query ?: "");
    struct http_request request = {.url = url,
                                   .socket_path = uploader->socket_path,
                                   .headers = headers.items,
                                   .header_count = headers.count,
                                   .parts = post->parts,
                                   .part_count = post->part_count,
                                   .body = post->body,
                                   .body_size = post->body_size,
                                   .is_grpc = post->is_grpc,
                                   .tls = access_tls(uploader->access),
                                   .timeout_ns = uploader->timeout_ns};
    int number = url && fits ? http_client_start(uploader->client, &request, error) : error_no_memory(error);
    free(url);
    array_clear(&headers);
    return number;
}

static void fail(struct round *round, enum verdict verdict, struct item_range range, bool was_sent,
                 const struct error *error)
{
    if (round->verdict != VERDICT_ACCEPTED)
        return;
    round->verdict = verdict;
    round->attempt->error = *error;
    round->attempt->failed_range = range;
    round->attempt->was_sent = was_sent;
    /* What a server objects to is most often a whole service. One that is alone goes on behind its failed request. */
    uint32_t next_series = round->plan->next_series(round->plan, range.end - 1);
    round->attempt->resume_item = next_series < round->plan->item_count ? next_series : range.end;
}

/* False if there is nothing to start. */
static bool start_request(struct round *round)
{
    struct item_range gap =
        progress_first_gap(round->attempt->progress, (struct item_range){round->next_item, round->end_item});
    if (gap.first >= gap.end)
        return false;
    struct payload payload;
    struct error error;
    int number = round->plan->pack(round->plan, gap, round->uploader->request_bytes, &payload, &error);
    if (number == 0)
        number = round->uploader->backend->post(&payload, &round->transport, &error);
    if (number >= 0) {
        round->flights[number] = (struct flight){payload.range, payload.plain_bytes};
        round->flight_count++;
        round->bytes_in_flight += payload.plain_bytes;
        round->next_item = payload.range.end;
    } else {
        round->is_halted = true;
        fail(round, VERDICT_UNAVAILABLE, gap, false, &error);
    }
    payload_clear(&payload);
    return number >= 0;
}

static bool may_start(const struct round *round)
{
    if (round->is_halted || round->starts_over)
        return false;
    return !round->flight_count ||
           (round->proven && round->flight_count < HTTP_MAX_TRANSFERS && round->bytes_in_flight < MAX_BYTES_IN_FLIGHT);
}

/* False if the request cannot be made smaller. */
static bool shrink_requests(struct uploader *uploader, struct flight flight, size_t min_bytes)
{
    if (flight.range.end - flight.range.first < 2 || flight.plain_bytes / 2 < min_bytes)
        return false;
    uploader->request_bytes = MIN(uploader->request_bytes, flight.plain_bytes / 2);
    return true;
}

/* A server that has one has it for every request. */
static void pass_on_warning(struct round *round, const char *text)
{
    struct uploader *uploader = round->uploader;
    log_write(round->attempt->log, uploader->has_warned ? LOG_LEVEL_DEBUG : LOG_LEVEL_WARNING,
              "%s took a request, with a warning: %s", uploader->destination.name, text);
    uploader->has_warned = true;
}

static void take_response(struct round *round, struct flight flight, const struct http_response *response)
{
    struct attempt *attempt = round->attempt;
    round->flight_count--;
    round->bytes_in_flight -= flight.plain_bytes;
    struct server_reply reply;
    server_reply_read(&reply, round->uploader->backend, response);
    enum verdict verdict = reply.verdict;
    struct error description;
    if (verdict != VERDICT_ACCEPTED || reply.has_warning)
        server_reply_describe(&reply, round->uploader->access, &description);
    if (verdict == VERDICT_ACCEPTED) {
        if (reply.has_warning)
            pass_on_warning(round, description.text);
        round->proven = true;
        attempt->settle(attempt, flight.range, NULL);
    } else if (verdict == VERDICT_TOO_LARGE && shrink_requests(round->uploader, flight, MIN_REQUEST_BYTES)) {
        log_info(attempt->log, "%s: %s; sending smaller requests", round->uploader->destination.name, description.text);
        round->starts_over = true;
    } else if (verdict == VERDICT_TOO_LARGE || verdict == VERDICT_REFUSED) {
        attempt->settle(attempt, flight.range, description.text);
    } else {
        /* A request above a rate limit's burst is throttled however long one waits. */
        if (verdict == VERDICT_THROTTLED && attempt->cautious)
            shrink_requests(round->uploader, flight, MIN_THROTTLED_BYTES);
        attempt->retry_after_ns = MAX(attempt->retry_after_ns, reply.retry_after_ns);
        round->is_halted |= !attempt->tries_all || !response->status || reply.retry_after_ns;
        fail(round, verdict, flight.range, response->was_sent, &description);
    }
}

static void run_round(struct round *round)
{
    round->end_item = round->plan->item_count;
    for (;;) {
        if (round->starts_over && !round->flight_count) {
            round->starts_over = round->wraps = false;
            round->next_item = 0;
            round->end_item = round->plan->item_count;
        }
        while (may_start(round) && start_request(round))
            ;
        if (!round->flight_count && round->wraps && !round->is_halted) {
            round->wraps = false;
            round->next_item = 0;
            round->end_item = MIN(round->end_item, round->attempt->first_item);
            continue;
        }
        if (!round->flight_count)
            return;
        struct http_response response;
        int number = http_client_wait(round->uploader->client, round->attempt->cancel_fd, &response);
        if (number < 0) {
            round->verdict = VERDICT_UNAVAILABLE;
            error_set(&round->attempt->error, "the request was abandoned");
            return;
        }
        take_response(round, round->flights[number], &response);
    }
}

static enum verdict upload_batch(struct destination *destination, struct attempt *attempt)
{
    struct uploader *uploader = CONTAINER_OF(destination, struct uploader, destination);
    if (access_refresh(uploader->access, &attempt->error) < 0)
        return VERDICT_UNAVAILABLE;
    struct round round = {.transport = {send_post, uploader->compresses},
                          .uploader = uploader,
                          .attempt = attempt,
                          .plan = backend_new_plan(uploader->backend, attempt->batch, &attempt->error),
                          .verdict = VERDICT_ACCEPTED,
                          .proven = !attempt->cautious,
                          .next_item = attempt->first_item,
                          .wraps = attempt->first_item > 0};
    if (!round.plan) {
        if (attempt->error.code == ENOMEM)
            return VERDICT_UNAVAILABLE;
        attempt->settle(attempt, (struct item_range){0, UINT32_MAX}, attempt->error.text);
        return VERDICT_ACCEPTED;
    }
    run_round(&round);
    round.plan->free(round.plan);
    if (round.verdict == VERDICT_ACCEPTED)
        uploader->request_bytes =
            MIN(uploader->request_bytes + uploader->request_bytes / 64, uploader->max_request_bytes);
    return round.verdict;
}

static void disconnect(struct destination *destination)
{
    struct uploader *uploader = CONTAINER_OF(destination, struct uploader, destination);
    http_client_free(uploader->client);
    uploader->client = NULL;
}

static void uploader_free(struct destination *destination)
{
    struct uploader *uploader = CONTAINER_OF(destination, struct uploader, destination);
    disconnect(destination);
    access_free(uploader->access);
    free(uploader->socket_path);
    free(uploader->url);
    free(uploader);
}

static const char *route_for(const struct uploader *uploader, const struct endpoint *endpoint)
{
    bool has_key =
        access_value(uploader->access, ACCESS_API_KEY) || access_value(uploader->access, ACCESS_API_KEY_FILE);
    const char *route = has_key ? uploader->backend->api_key_route : uploader->backend->route;
    return route && !endpoint->has_whole_path && text_ends_with(endpoint->url.path, "/") ? route + 1 : "";
}

static int set_address(struct uploader *uploader, struct endpoint *endpoint, char identity[UPLOADER_IDENTITY_BYTES],
                       struct error *error)
{
    struct url *url = &endpoint->url;
    uploader->url = text_format("%s%s%s%s%s", url->origin, url->path, route_for(uploader, endpoint),
                                url->query ? "?" : "", url->query ?: "");
    uploader->socket_path = url->socket_path;
    url->socket_path = NULL;
    const char *kind = uploader->backend->name;
    bool shows_path = url->path[1] && !(endpoint->has_whole_path && strcmp(url->path, uploader->backend->route) == 0);
    char *name = uploader->socket_path ? text_format("%s=unix://%s", kind, uploader->socket_path)
                                       : text_format("%s=%s%s", kind, url->origin, shows_path ? url->path : "");
    char *key = text_format("%s\n%s\n%s", uploader->url ?: "", uploader->socket_path ?: "",
                            access_value(uploader->access, ACCESS_TENANT) ?: "");
    bool fits = uploader->url && name && key;
    if (fits) {
        /* Leaves room for a number that tells it from another. */
        text_clean(uploader->destination.name, sizeof(uploader->destination.name) - 8, name, strlen(name));
        snprintf(identity, UPLOADER_IDENTITY_BYTES, "%s-%016" PRIx64, kind, XXH64(key, strlen(key), 0));
    }
    free(key);
    free(name);
    return fits ? 0 : error_no_memory(error);
}

struct destination *uploader_new(const struct uploader_config *config, char identity[UPLOADER_IDENTITY_BYTES],
                                 struct error *error)
{
    struct endpoint endpoint;
    if (endpoint_parse(&endpoint, config->upload, error) < 0) {
        error_prefix(error, "--upload");
        return NULL;
    }
    struct uploader *uploader = malloc(sizeof(*uploader));
    if (!uploader) {
        endpoint_clear(&endpoint);
        error_no_memory(error);
        return NULL;
    }
    const struct series_rules *series = endpoint.backend->series;
    size_t own_bytes = series ? series->max_request_bytes : endpoint.backend->max_request_bytes;
    size_t request_bytes = own_bytes ? config->max_request_bytes ?: own_bytes : 0;
    *uploader = (struct uploader){
        .destination = {.attempt = upload_batch, .disconnect = disconnect, .free = uploader_free},
        .backend = endpoint.backend,
        .access = access_new(config->access, &endpoint, config->position, error),
        .timeout_ns = config->timeout_ns ?: endpoint.variables.timeout_ns ?: DEFAULT_TIMEOUT_NS,
        .compresses = endpoint.variables.compresses,
        .max_request_bytes = request_bytes,
        .request_bytes = request_bytes,
    };
    bool ready = uploader->access && set_address(uploader, &endpoint, identity, error) == 0 &&
                 (uploader->client = http_client_new(error));
    if (ready && endpoint.variables.withheld)
        log_warning(config->log, "%s is not used for %s, since the variables' endpoint is on another host",
                    endpoint.variables.withheld, uploader->destination.name);
    endpoint_clear(&endpoint);
    if (!ready) {
        uploader_free(&uploader->destination);
        return NULL;
    }
    uploader->destination.has_rotating_credentials = access_can_rotate(uploader->access);
    return &uploader->destination;
}
