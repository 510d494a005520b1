#include "serve/listener.h"

#include <stdio.h>
#include <string.h>

#include "base/file.h"
#include "base/text.h"
#include "base/thread.h"
#include "net/http_server.h"
#include "options/units.h"
#include "serve/metrics.h"
#include "serve/profile_access.h"
#include "serve/pull.h"

#define PPROF_PATH "/debug/pprof/"

struct listener {
    struct profiler *profiler;
    struct log *log;
    struct pull *pull;
    struct http_server *server;
    const char *token_file; /* or NULL */
    int stop_fd;
};

static void answer_metrics(struct listener *listener, struct http_exchange *exchange)
{
    exchange->content_type = "text/plain; version=0.0.4; charset=utf-8";
    metrics_write(exchange->body, listener->profiler);
}

/* Neither probe depends on a backend: an outage must not get the agent restarted. */
static void answer_health(struct listener *listener, struct http_exchange *exchange)
{
    struct profiler_status status = profiler_status(listener->profiler);
    bool has_failed = status.end_reason == END_FAILURE;
    exchange->status = has_failed || status.is_stuck ? 503 : 200;
    fputs(has_failed ? "profiling has failed\n" : status.is_stuck ? "profiling is stuck\n" : "ok\n", exchange->body);
}

static void answer_readiness(struct listener *listener, struct http_exchange *exchange)
{
    enum profiler_state state = profiler_status(listener->profiler).state;
    exchange->status = state == PROFILER_RUNNING ? 200 : 503;
    fputs(state == PROFILER_RUNNING    ? "ok\n"
          : state == PROFILER_STARTING ? "restarting\n"
                                       : "stopping\n",
          exchange->body);
}

static void answer_index(struct listener *listener UNUSED, struct http_exchange *exchange)
{
    fputs("/metrics\n/healthz\n/readyz\n\nAdd ?seconds=N to any of these for the next N seconds instead:\n",
          exchange->body);
    for (const struct pull_route *route = pull_routes; route->name; route++)
        fprintf(exchange->body, PPROF_PATH "%-14s %s\n", route->name, route->help);
}

static void answer_profile(struct listener *listener, const struct pull_route *route, struct http_exchange *exchange)
{
    if (!profile_access_allows(listener->token_file, exchange))
        return;
    const char *seconds = http_exchange_argument(exchange, "seconds");
    uint64_t duration_ns = 0;
    if (seconds && (units_parse_time(seconds, &duration_ns, NULL) < 0 || duration_ns < NS_PER_MS ||
                    duration_ns > PULL_MAX_SECONDS * NS_PER_S)) {
        exchange->status = 400;
        fprintf(exchange->body, "seconds must be a number above 0 and up to %d\n", PULL_MAX_SECONDS);
        return;
    }
    struct pollfd cancels[] = {{listener->stop_fd, POLLIN, 0}, {exchange->socket_fd, POLLRDHUP, 0}};
    struct blob profile = {0};
    struct error error;
    if ((seconds ? pull_interval(listener->pull, route, duration_ns, cancels, &profile, &error)
                 : pull_now(listener->pull, route, &profile, &error)) < 0) {
        exchange->status = error.code == EAGAIN ? 503 : 500;
        /* `go tool pprof` shows a failure's words only with this. */
        exchange->header = (struct http_header){"X-Go-Pprof", "1"};
        fprintf(exchange->body, "%s\n", error.text);
        return;
    }
    exchange->content_type = "application/octet-stream";
    fwrite(profile.bytes, 1, profile.size, exchange->body);
    free(profile.bytes);
}

static void answer(void *context, struct http_exchange *exchange)
{
    static const struct {
        const char *path;
        void (*answer)(struct listener *listener, struct http_exchange *exchange);
    } pages[] = {
        {"/metrics", answer_metrics}, {"/healthz", answer_health}, {"/readyz", answer_readiness},
        {"/", answer_index},          {PPROF_PATH, answer_index},  {"/debug/pprof", answer_index},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(pages); i++) {
        if (strcmp(exchange->path, pages[i].path) == 0) {
            pages[i].answer(context, exchange);
            return;
        }
    }
    for (const struct pull_route *route = pull_routes; route->name; route++) {
        if (text_starts_with(exchange->path, PPROF_PATH) &&
            strcmp(exchange->path + strlen(PPROF_PATH), route->name) == 0) {
            answer_profile(context, route, exchange);
            return;
        }
    }
    exchange->status = 404;
    fputs("no such page; / lists them\n", exchange->body);
}

struct listener *listener_new(const char *address, struct profiler *profiler, struct log *log, struct error *error)
{
    const char *token_file = profiler_options(profiler)->listen_token_file;
    if (token_file && profile_access_check_file(token_file, error) < 0)
        return NULL;
    struct listener *listener = malloc(sizeof(*listener));
    if (!listener) {
        error_no_memory(error);
        return NULL;
    }
    *listener =
        (struct listener){.profiler = profiler, .log = log, .token_file = token_file, .stop_fd = wakeup_new(error)};
    if (listener->stop_fd >= 0 && (listener->server = http_server_new(address, answer, listener, error)) &&
        (listener->pull = pull_new(profiler, log, error)))
        return listener;
    error_prefix(error, "--listen %s", address);
    listener_free(listener);
    return NULL;
}

int listener_start(struct listener *listener, struct error *error)
{
    if (http_server_start(listener->server, error) < 0)
        return -1;
    struct listen_address address = http_server_address(listener->server);
    log_info(listener->log, "serving metrics and profiles at http://%s/", address.text);
    if (!address.is_loopback && !listener->token_file)
        log_info(listener->log,
                 "beyond loopback, only metrics and health are served; profiles need --listen-token-file");
    return 0;
}

void listener_free(struct listener *listener)
{
    if (!listener)
        return;
    if (listener->stop_fd >= 0)
        wakeup_signal(listener->stop_fd);
    http_server_free(listener->server);
    pull_free(listener->pull);
    file_close(&listener->stop_fd);
    free(listener);
}
