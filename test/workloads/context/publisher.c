#include "publisher.h"

#include <endian.h>
#include <string.h>
#include <sys/mman.h>

#include "workload.h"

struct record {
    uint8_t trace_id[16];
    uint8_t span_id[8];
    volatile uint8_t valid;
    uint8_t flags;
    uint16_t entry_bytes;
    uint8_t entries[100];
};

static __thread struct record own_record = {.flags = 1};
#ifdef SILENT
__attribute__((visibility("hidden")))
#endif
__thread struct record *volatile otel_thread_ctx_v1;
#ifdef LARGE
/* More than the loader keeps spare beside each thread's control block. */
__thread char ballast[1 << 16];
#endif

void enter_request(uint64_t number, const char *route)
{
    struct record *record = &own_record;
    record->valid = 0;
    KEEP_FRAME();
    memcpy(record->trace_id + 8, &(uint64_t){htobe64(number)}, 8);
    memcpy(record->span_id, &(uint64_t){htobe64(number + 1)}, 8);
    record->entry_bytes = (uint16_t)snprintf((char *)record->entries, sizeof(record->entries), "%c%c%s%c%c%s", 0,
                                             (int)strlen(route), route, 1, 3, "odd");
    KEEP_FRAME();
    record->valid = 1;
    otel_thread_ctx_v1 = number ? record : NULL;
}

struct message {
    size_t size;
    uint8_t bytes[512];
};

static struct message field(unsigned number, const void *bytes, size_t size)
{
    struct message message = {3 + size, {(uint8_t)(number << 3 | 2), (uint8_t)(size | 0x80), (uint8_t)(size >> 7)}};
    memcpy(message.bytes + 3, bytes, size);
    return message;
}

static struct message nest(unsigned number, struct message inner)
{
    return field(number, inner.bytes, inner.size);
}

static struct message join(struct message first, struct message second)
{
    memcpy(first.bytes + first.size, second.bytes, second.size);
    first.size += second.size;
    return first;
}

static struct message text(const char *string)
{
    return field(1, string, strlen(string));
}

static struct message pair(unsigned number, const char *key, struct message value)
{
    return nest(number, join(text(key), nest(2, value)));
}

void publish_process(const char *service_name)
{
    static struct message message;
    struct message resource =
        join(pair(1, "service.name", text(service_name)), pair(1, "service.version", text("1.2.3")));
    resource = join(resource, pair(1, "process.command_line", text("--password=secret")));
    struct message keys = nest(5, join(nest(1, text("http.route")), nest(1, text("wait"))));
    message = join(nest(1, resource), pair(2, "threadlocal.attribute_key_map", keys));

    struct header {
        char signature[8];
        uint32_t version, bytes;
        volatile uint64_t stamp;
        const void *message;
    } * header;
    int fd = memfd_create("OTEL_CTX", MFD_CLOEXEC);
    REQUIRE(fd >= 0 && ftruncate(fd, sizeof(*header)) == 0);
    header = mmap(NULL, sizeof(*header), PROT_READ | PROT_WRITE, MAP_PRIVATE, fd, 0);
    REQUIRE(header != MAP_FAILED);
    close(fd);
    *header = (struct header){{'O', 'T', 'E', 'L', '_', 'C', 'T', 'X'}, 2, (uint32_t)message.size, 0, message.bytes};
    header->stamp = clock_ns(CLOCK_BOOTTIME);
}
