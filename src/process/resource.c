/*
 * When a program's resource is read
 *
 * Its environment is read once. A published context is a mapping with a known name, which the kernel does not report,
 * since it holds no code. Going through /proc/PID/maps for it is dear, so that is done only:
 *
 *   for a program that was found running   in the reading that it gets in any case
 *   for one that starts later              once, when it has run for a while
 *   for one that shows signs of an SDK     with ever longer pauses, if it has been sampled since the last look
 *
 * The signs are a thread context, an SDK's variables in the environment, and an earlier context. Once that is found,
 * only its header is read again.
 */
#include "process/resource.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "process/proc_files.h"

#define USUAL_ENVIRONMENT_BYTES (32 * KIB)
#define MAX_ENVIRONMENT_BYTES (8 * MIB)
#define MAX_MESSAGE_BYTES (64 * KIB)
#define CONTEXT_VERSION 2
#define FIRST_PAUSE_NS (500 * NS_PER_MS)
#define ONLY_LOOK_NS (2 * NS_PER_S)      /* after its first sample */
#define SETTLED_PAUSE_NS (30 * NS_PER_S) /* for one that has published */
#define LONGEST_PAUSE_NS (600 * NS_PER_S)

struct context_header {
    char signature[8];
    uint32_t version;
    uint32_t message_bytes;
    uint64_t stamp; /* 0 during a change */
    uint64_t message;
};

struct resource {
    struct identity_part part;
    atomic_uint references;
    uint32_t pid;
    struct process_access *access;
    atomic_bool was_sampled; /* since the last turn */
    atomic_bool knows_environment;
    atomic_bool has_met_no_environment;
    atomic_bool shows_sdk;
    atomic_bool was_searched;

    pthread_mutex_t mutex;
    struct resource_attributes *environment;
    struct resource_attributes *published;
    uint64_t header_address;
    uint64_t stamp;
    uint64_t turn_ns; /* 0 until the first is planned */
    uint64_t pause_ns;
};

void resource_release(struct resource *resource)
{
    if (!resource || --resource->references)
        return;
    resource_attributes_release(resource->environment);
    resource_attributes_release(resource->published);
    process_access_release(resource->access);
    pthread_mutex_destroy(&resource->mutex);
    free(resource);
}

static void release_part(struct identity_part *part)
{
    resource_release((struct resource *)part);
}

struct resource *resource_new(uint32_t pid, struct process_access *access)
{
    struct resource *resource = malloc(sizeof(*resource));
    if (resource)
        *resource = (struct resource){{release_part},
                                      .references = 1,
                                      .pid = pid,
                                      .access = process_access_hold(access),
                                      .mutex = PTHREAD_MUTEX_INITIALIZER};
    return resource;
}

struct resource *resource_hold(struct resource *resource)
{
    if (resource)
        resource->references++;
    return resource;
}

void resource_share(struct resource *resource, struct process_identity *identity)
{
    identity->resource = (struct identity_part *)resource_hold(resource);
}

struct resource *resource_of(const struct process_identity *identity)
{
    return identity ? (struct resource *)identity->resource : NULL;
}

static struct resource_attributes *load(struct resource *resource, struct resource_attributes *const *place)
{
    pthread_mutex_lock(&resource->mutex);
    struct resource_attributes *attributes = resource_attributes_hold(*place);
    pthread_mutex_unlock(&resource->mutex);
    return attributes;
}

/* Takes over the reference. */
static void store(struct resource *resource, struct resource_attributes **place, struct resource_attributes *attributes)
{
    pthread_mutex_lock(&resource->mutex);
    struct resource_attributes *replaced = *place;
    *place = attributes;
    pthread_mutex_unlock(&resource->mutex);
    resource_attributes_release(replaced);
}

struct resource_attributes *resource_published(struct resource *resource)
{
    return resource ? load(resource, &resource->published) : NULL;
}

struct resource_attributes *resource_environment(struct resource *resource)
{
    return resource ? load(resource, &resource->environment) : NULL;
}

void resource_inherit(struct resource *resource, struct resource *origin, bool is_fork)
{
    if (!resource || !origin)
        return;
    bool is_known = is_fork && origin->knows_environment;
    if (is_known || !resource->knows_environment)
        store(resource, &resource->environment, resource_environment(origin));
    if (is_known)
        resource->knows_environment = true;
    if (is_fork && origin->shows_sdk)
        resource->shows_sdk = true;
    if (is_fork)
        store(resource, &resource->published, resource_published(origin));
}

static bool has_sdk_variable(const char *environment, size_t bytes)
{
    for (const char *at = environment; at < environment + bytes; at += strlen(at) + 1) {
        if (text_starts_with(at, "OTEL_") || text_starts_with(at, "DD_"))
            return true;
    }
    return false;
}

void resource_read_environment(struct resource *resource)
{
    for (size_t room = USUAL_ENVIRONMENT_BYTES; resource && !resource->knows_environment; room *= 16) {
        char *text = malloc(room);
        if (!text)
            return;
        ssize_t bytes = process_access_read_text(resource->access, "environ", text, room);
        bool is_whole = bytes < (ssize_t)room - 1 || room >= MAX_ENVIRONMENT_BYTES;
        /* It is also empty in the middle of an exec. */
        bool is_unsure = !bytes && !atomic_exchange(&resource->has_met_no_environment, true);
        if (bytes > 0 && is_whole) {
            store(resource, &resource->environment, resource_attributes_from_environment(text, (size_t)bytes));
            if (has_sdk_variable(text, (size_t)bytes))
                resource->shows_sdk = true;
        }
        if (is_whole && !is_unsure)
            resource->knows_environment = true;
        if (bytes > 0)
            explicit_bzero(text, (size_t)bytes);
        free(text);
        if (is_whole)
            return;
    }
}

void resource_note_sample(struct resource *resource)
{
    if (!resource || atomic_load_explicit(&resource->was_sampled, memory_order_relaxed))
        return;
    resource->was_sampled = true;
    resource_read_environment(resource);
}

bool resource_take_turn(struct resource *resource, uint64_t now_ns)
{
    if (!resource || !resource->was_sampled || (resource->was_searched && !resource->shows_sdk))
        return false;
    pthread_mutex_lock(&resource->mutex);
    if (!resource->turn_ns)
        resource->turn_ns = now_ns + (resource->shows_sdk ? 0 : ONLY_LOOK_NS);
    bool is_due = now_ns >= resource->turn_ns;
    if (is_due) {
        resource->was_sampled = false;
        resource->pause_ns = MIN(MAX(2 * resource->pause_ns, FIRST_PAUSE_NS),
                                 resource->header_address ? SETTLED_PAUSE_NS : LONGEST_PAUSE_NS);
        resource->turn_ns = now_ns + resource->pause_ns;
    }
    pthread_mutex_unlock(&resource->mutex);
    return is_due;
}

void resource_expect_published(struct resource *resource)
{
    if (!resource)
        return;
    pthread_mutex_lock(&resource->mutex);
    resource->turn_ns = resource->pause_ns = 0;
    resource->shows_sdk = true;
    pthread_mutex_unlock(&resource->mutex);
}

static bool read_header(const struct resource *resource, uint64_t address, struct context_header *header)
{
    return address && process_access_read(resource->access, address, header, sizeof(*header)) &&
           memcmp(header->signature, "OTEL_CTX", sizeof(header->signature)) == 0 && header->version == CONTEXT_VERSION;
}

/* NULL if it changed meanwhile. */
static struct resource_attributes *read_message(const struct resource *resource, uint64_t address,
                                                const struct context_header *header)
{
    void *message = header->message_bytes <= MAX_MESSAGE_BYTES ? malloc(header->message_bytes + 1) : NULL;
    struct context_header after;
    bool is_read = message && process_access_read(resource->access, header->message, message, header->message_bytes) &&
                   read_header(resource, address, &after) && memcmp(&after, header, sizeof(after)) == 0;
    struct resource_attributes *attributes =
        is_read ? resource_attributes_from_message(message, header->message_bytes) : NULL;
    free(message);
    return attributes;
}

/* False if there is no context at that address. What was read from an earlier one stays. */
static bool read_at(struct resource *resource, uint64_t address)
{
    struct context_header header;
    bool is_there = read_header(resource, address, &header);
    pthread_mutex_lock(&resource->mutex);
    bool is_new = is_there && header.stamp && header.stamp != resource->stamp;
    resource->header_address = is_there ? address : 0;
    resource->was_searched = true;
    if (is_there)
        resource->shows_sdk = true;
    pthread_mutex_unlock(&resource->mutex);
    struct resource_attributes *attributes = is_new ? read_message(resource, address, &header) : NULL;
    if (attributes) {
        store(resource, &resource->published, attributes);
        pthread_mutex_lock(&resource->mutex);
        resource->stamp = header.stamp;
        pthread_mutex_unlock(&resource->mutex);
    }
    return is_there;
}

void resource_read_published_at(struct resource *resource, uint64_t address)
{
    if (resource)
        read_at(resource, address);
}

void resource_read_published(struct resource *resource)
{
    if (!resource)
        return;
    pthread_mutex_lock(&resource->mutex);
    uint64_t address = resource->header_address;
    pthread_mutex_unlock(&resource->mutex);
    if (!read_at(resource, address))
        read_at(resource, proc_find_published_context(proc_live_thread(resource->pid), NULL, NULL));
}
