#include "symbol/debug_links.h"

#include <stdio.h>
#include <zlib.h>

#include "base/macros.h"
#include "base/text.h"
#include "elf/parser.h"
#include "elf/read_buffer.h"

#define RUN_BYTES (64 * KIB)
#define MAX_CHECKSUM_BYTES (1024 * MIB)
#define CHECKSUM_DEADLINE_NS (60 * NS_PER_S)

/* A section that holds a file's name and then something to check the file by. */
struct link {
    uint8_t bytes[PATH_MAX];
    const char *name;
    struct cursor check;
};

static bool read_link(const struct elf_file *file, const char *section_name, struct link *link)
{
    struct elf_range section;
    if (!elf_file_section(file, section_name, &section) || section.size > sizeof(link->bytes) ||
        elf_file_read(file, section.offset, link->bytes, section.size) != 0)
        return false;
    link->check = cursor_over(link->bytes, section.size);
    link->name = cursor_string(&link->check);
    return link->name[0];
}

static int serve_links(struct parser_job *job)
{
    struct link link = {0};
    bool has_link = read_link(job->files[0], ".gnu_debuglink", &link) && strlen(text_base_name(link.name)) <= NAME_MAX;
    parser_put_string(job->reply, has_link ? text_base_name(link.name) : NULL);
    if (has_link)
        cursor_skip(&link.check, -(size_t)(link.check.at - link.bytes) & 3);
    parser_put_value(job->reply, uint32_t, cursor_u32(&link.check));
    parser_put_value(job->reply, uint8_t, has_link && !link.check.failed);

    has_link =
        read_link(job->files[0], ".gnu_debugaltlink", &link) && cursor_left(&link.check) <= ELF_BUILD_ID_BYTES / 2;
    parser_put_string(job->reply, has_link ? link.name : NULL);
    if (has_link)
        parser_put(job->reply, link.check.at, cursor_left(&link.check));
    return 0;
}

static bool take_text(struct cursor *reply, char *text, size_t room)
{
    return (size_t)snprintf(text, room, "%s", cursor_string(reply)) < room;
}

static bool accept_links(struct cursor *reply, void *result)
{
    struct debug_links *links = result;
    if (!take_text(reply, links->separate_name, sizeof(links->separate_name)) || strchr(links->separate_name, '/'))
        return false;
    links->checksum = cursor_u32(reply);
    links->has_checksum = cursor_u8(reply);
    if (!take_text(reply, links->supplement_path, sizeof(links->supplement_path)) ||
        cursor_left(reply) > ELF_BUILD_ID_BYTES / 2)
        return false;
    for (char *id = links->supplement_id; cursor_left(reply); id += 2)
        snprintf(id, 3, "%02x", cursor_u8(reply));
    return true;
}

PARSER_REQUEST(links_request, .name = "debug links", .lane = PARSER_LANE_HEADERS,
               .deadline_ns = PARSER_USUAL_DEADLINE_NS, .max_reply_bytes = sizeof(struct debug_links),
               .serve = serve_links, .accept = accept_links);

int debug_links_read(const struct elf_file *file, struct debug_links *links)
{
    *links = (struct debug_links){0};
    if (parser_ask(&links_request, &(struct parser_call){.files = {file}, .result = links}) == 0)
        return 0;
    *links = (struct debug_links){0};
    return -1;
}

static int serve_checksum(struct parser_job *job)
{
    uint64_t size = elf_file_size(job->files[0]);
    if (size > MAX_CHECKSUM_BYTES)
        return E2BIG;
    struct read_buffer buffer = read_buffer_over(job->files[0], (struct elf_range){.size = size}, 0);
    uLong checksum = 0;
    uint64_t position = 0;
    for (struct cursor run; !(run = read_buffer_at(&buffer, position, RUN_BYTES)).failed; position += cursor_left(&run))
        checksum = crc32_z(checksum, run.at, cursor_left(&run));
    read_buffer_clear(&buffer);
    parser_put_value(job->reply, uint32_t, (uint32_t)checksum);
    return position == size ? 0 : EIO;
}

static bool accept_checksum(struct cursor *reply, void *checksum)
{
    parser_take(reply, checksum, sizeof(uint32_t));
    return true;
}

PARSER_REQUEST(checksum_request, .name = "a debug file's checksum", .lane = PARSER_LANE_SYMBOLS,
               .deadline_ns = CHECKSUM_DEADLINE_NS, .max_cpu_ns = PARSER_USUAL_DEADLINE_NS,
               .max_reply_bytes = sizeof(uint32_t), .serve = serve_checksum, .accept = accept_checksum);

int debug_links_checksum(const struct elf_file *file, uint32_t *checksum)
{
    return parser_ask(&checksum_request, &(struct parser_call){.files = {file}, .result = checksum});
}
