#include "deliver/delivery.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/file.h"
#include "base/thread.h"
#include "deliver/access_choice.h"
#include "deliver/folder_destination.h"
#include "deliver/sink.h"
#include "deliver/spool.h"
#include "deliver/uploader.h"

#define DEFAULT_QUEUE_BYTES (8 * MIB)
#define DEFAULT_SPOOL_BYTES (256 * MIB)
#define MAX_UPLOADS (DELIVERY_MAX_SINKS - 1)

struct delivery {
    struct clock *clock;
    struct log *log;
    int changed_fd;
    size_t sink_count;
    struct sink *sinks[DELIVERY_MAX_SINKS];
};

int delivery_check_upload(const char *upload, struct error *error)
{
    struct endpoint endpoint;
    if (endpoint_parse(&endpoint, upload, error) < 0)
        return -1;
    endpoint_clear(&endpoint);
    return 0;
}

static struct sink_config common_sink_config(const struct delivery *delivery, const struct delivery_config *config)
{
    return (struct sink_config){
        .clock = config->clock,
        .backlog = {.log = config->log, .max_memory_bytes = config->max_queue_bytes ?: DEFAULT_QUEUE_BYTES},
        .changed_fd = delivery->changed_fd,
    };
}

static int add_sink(struct delivery *delivery, struct destination *destination, const struct sink_config *config,
                    struct error *error)
{
    struct sink *sink = destination ? sink_new(destination, config, error) : NULL;
    if (!sink)
        return -1;
    delivery->sinks[delivery->sink_count++] = sink;
    return 0;
}

/* Names leave out queries and tenants, yet metrics need them to differ. */
static void make_name_unique(struct delivery *delivery, struct destination *destination, size_t position)
{
    for (size_t i = 0; i < delivery->sink_count; i++) {
        if (strcmp(sink_read_status(delivery->sinks[i]).name, destination->name) == 0) {
            size_t length = strlen(destination->name);
            snprintf(destination->name + length, sizeof(destination->name) - length, " (%zu)", position);
        }
    }
}

static int add_uploads(struct delivery *delivery, const struct delivery_config *config, struct error *error)
{
    char identities[MAX_UPLOADS][UPLOADER_IDENTITY_BYTES];
    for (size_t i = 0; i < config->upload_count; i++) {
        struct uploader_config uploader = {config->uploads[i],        i + 1,
                                           &config->access,           config->upload_timeout_ns,
                                           config->max_request_bytes, config->log};
        struct destination *destination = uploader_new(&uploader, identities[i], error);
        if (!destination)
            return -1;
        for (size_t earlier = 0; earlier < i; earlier++) {
            if (strcmp(identities[earlier], identities[i]) == 0) {
                error_set(error, "--upload %s is given twice, which would count everything twice", destination->name);
                destination->free(destination);
                return -1;
            }
        }
        make_name_unique(delivery, destination, i + 1);
        struct sink_config sink = common_sink_config(delivery, config);
        sink.spread_ns = config->upload_spread_ns;
        sink.backlog.spool_root = config->spool_folder;
        sink.backlog.never_evicts_files = config->never_evicts_files;
        sink.backlog.spool_name = identities[i];
        sink.backlog.max_spool_bytes = (config->max_spool_bytes ?: DEFAULT_SPOOL_BYTES) / config->upload_count;
        if (add_sink(delivery, destination, &sink, error) < 0)
            return -1;
    }
    if (config->spool_folder)
        spool_warn_of_strays(config->spool_folder, config->log);
    return 0;
}

static int add_sinks(struct delivery *delivery, const struct delivery_config *config, struct error *error)
{
    if (config->upload_count > MAX_UPLOADS)
        return error_set(error, "--upload can be given at most %d times", MAX_UPLOADS);
    if (config->spool_folder && !config->upload_count && !config->spool_may_be_unused)
        return error_set(error, "--spool keeps batches for an upload, but there is no --upload");
    if (access_check_scopes(&config->access, config->uploads, config->upload_count, error) < 0)
        return -1;
    struct sink_config folder = common_sink_config(delivery, config);
    if (config->output_folder &&
        add_sink(delivery, folder_destination_new(config->output_folder, config->keep_batches, error), &folder, error))
        return -1;
    return add_uploads(delivery, config, error);
}

struct delivery *delivery_new(const struct delivery_config *config, struct error *error)
{
    struct delivery *delivery = malloc(sizeof(*delivery));
    if (!delivery) {
        error_no_memory(error);
        return NULL;
    }
    *delivery = (struct delivery){.clock = config->clock, .log = config->log, .changed_fd = wakeup_new(error)};
    if (delivery->changed_fd >= 0 && add_sinks(delivery, config, error) == 0)
        return delivery;
    delivery_free(delivery);
    return NULL;
}

void delivery_free(struct delivery *delivery)
{
    if (!delivery)
        return;
    while (delivery->sink_count)
        sink_free(delivery->sinks[--delivery->sink_count]);
    file_close(&delivery->changed_fd);
    free(delivery);
}

void delivery_submit(struct delivery *delivery, struct batch *batch)
{
    for (size_t i = 0; i < delivery->sink_count; i++)
        sink_submit(delivery->sinks[i], batch);
}

static void wait_until_flushed(struct delivery *delivery, uint64_t deadline_ns, int cancel_fd, bool with_deferred)
{
    for (size_t i = 0; i < delivery->sink_count;) {
        wakeup_clear(delivery->changed_fd);
        if (sink_is_flushed(delivery->sinks[i]) || (!with_deferred && sink_has_only_deferred(delivery->sinks[i]))) {
            i++;
            continue;
        }
        struct pollfd fds[] = {{delivery->changed_fd, POLLIN, 0}, {cancel_fd, POLLIN, 0}};
        if (delivery->clock->wait(delivery->clock, fds, ARRAY_LENGTH(fds), deadline_ns) <= 0 || fds[1].revents ||
            delivery->clock->now_ns(delivery->clock) >= deadline_ns)
            return;
    }
}

static const char *plural(uint64_t count)
{
    return count == 1 ? "" : "es";
}

static int report_sink(struct delivery *delivery, const struct sink_status *status, struct error *error)
{
    const char *cause = status->last_error[0] ? status->last_error
                        : status->queued      ? "no answer in time"
                        : status->corrupt     ? "a spool file was damaged"
                                              : "the queue was full";
    if (status->spooled)
        log_warning(delivery->log, "the spool keeps %" PRIu64 " batch%s for %s: %s", status->spooled,
                    plural(status->spooled), status->name, cause);
    uint64_t lost = status->dropped + status->queued - status->spooled;
    if (!lost)
        return 0;
    return error_set(error, "%" PRIu64 " batch%s did not reach %s: %s", lost, plural(lost), status->name, cause);
}

void delivery_drain(struct delivery *delivery, uint64_t deadline_ns, int cancel_fd, bool with_deferred)
{
    for (size_t i = 0; i < delivery->sink_count; i++)
        sink_set_flushing(delivery->sinks[i], true);
    wait_until_flushed(delivery, deadline_ns, cancel_fd, with_deferred);
    for (size_t i = 0; i < delivery->sink_count; i++)
        sink_set_flushing(delivery->sinks[i], false);
}

int delivery_report(struct delivery *delivery, struct error *error)
{
    int result = 0;
    for (size_t i = 0; i < delivery->sink_count; i++) {
        struct sink_status status = sink_read_status(delivery->sinks[i]);
        struct error further;
        if (result == 0)
            result = report_sink(delivery, &status, error);
        else if (report_sink(delivery, &status, &further) < 0)
            log_error(delivery->log, "%s", further.text);
    }
    return result;
}

int delivery_flush(struct delivery *delivery, uint64_t deadline_ns, int cancel_fd, struct error *error)
{
    delivery_drain(delivery, deadline_ns, cancel_fd, true);
    return delivery_report(delivery, error);
}

size_t delivery_sink_count(const struct delivery *delivery)
{
    return delivery->sink_count;
}

struct sink_status delivery_sink_status(struct delivery *delivery, size_t index)
{
    return sink_read_status(delivery->sinks[index]);
}
