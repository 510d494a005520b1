/* What a parser that a file has taken over could answer about symbols, calls, debug links and generated code. */
#include <unistd.h>

#include "elf/parser.h"
#include "fuzz.h"
#include "runtime/jit/map_file.h"
#include "support/symbols.h"
#include "symbol/call_sites.h"
#include "symbol/debug_links.h"
#include "symbol/line_cache.h"
#include "symbol/reader_proxy.h"
#include "symbol/symbol_reply.h"

#define ADDRESS_COUNT 8

/* The input takes the place of each reply. An honest one is the seed. */
static struct {
    const uint8_t *bytes;
    size_t size;
} forgery;

static struct elf_file *program, *linked;
static uint64_t main_address;

/* Before replies are forged, since headers come in one too. */
static void open_files(void)
{
    if (program)
        return;
    program = open_elf(fixture("bfd-pie").text);
    linked = open_elf(fixture("linked").text);
    main_address = nm_symbol(fixture("bfd-pie").text, "main").address;
}

static int forge(const struct parser_request *request UNUSED, int code, struct parser_buffer *reply)
{
    if (code)
        return code;
    array_clear(&reply->bytes);
    /* Without room to spare, for the sanitizers. */
    reply->bytes.items = malloc(MAX(forgery.size, 1));
    require(reply->bytes.items);
    memcpy(reply->bytes.items, forgery.bytes, forgery.size);
    reply->bytes.count = reply->bytes.capacity = forgery.size;
    return 0;
}

static struct parser_buffer honest;

static int keep_honest(const struct parser_request *request UNUSED, int code, struct parser_buffer *reply)
{
    if (code)
        return code;
    if (!honest.bytes.count)
        parser_put(&honest, reply->bytes.items, reply->bytes.count);
    return 0;
}

static bool run_forged(bool (*ask)(void), const uint8_t *bytes, size_t size)
{
    open_files();
    forgery.bytes = bytes;
    forgery.size = size;
    parser_intercept(forge);
    bool accepted = ask();
    parser_intercept(NULL);
    return accepted;
}

static void take_honest(bool (*ask)(void), seed_taker *take)
{
    open_files();
    parser_intercept(keep_honest);
    require(ask());
    parser_intercept(NULL);
    take(honest.bytes.items, honest.bytes.count);
    array_clear(&honest.bytes);
}

#define REPLY_TARGET(target, ask)                               \
    static bool run_##target(const uint8_t *bytes, size_t size) \
    {                                                           \
        return run_forged(ask, bytes, size);                    \
    }                                                           \
    static void seed_##target(seed_taker *take)                 \
    {                                                           \
        take_honest(ask, take);                                 \
    }                                                           \
    FUZZ_TARGET(target, run_##target, seed_##target)

static void require_text(const char *text, size_t max_bytes)
{
    fuzz_require_clean(text ?: "");
    require(!text || strlen(text) <= max_bytes);
}

static void see_lines(void *context, size_t index, const struct code_line *lines, size_t count)
{
    unsigned *visits = context;
    require(index < ADDRESS_COUNT && !visits[index]++ && count && count <= MAX_LINES_PER_ADDRESS);
    for (size_t i = 0; i < count; i++) {
        require(lines[i].function[0]);
        require_text(lines[i].function, SYMBOL_REPLY_MAX_TEXT_BYTES);
        require_text(lines[i].system_name, SYMBOL_REPLY_MAX_SYSTEM_NAME_BYTES);
        require_text(lines[i].file, SYMBOL_REPLY_MAX_TEXT_BYTES);
    }
}

static bool ask_for_symbols(void)
{
    uint64_t addresses[ADDRESS_COUNT] = {main_address};
    struct reader_proxy *proxy = reader_proxy_new(program, &(struct debug_files){0}, "program", MIB);
    for (size_t i = 1; i < ADDRESS_COUNT; i++)
        addresses[i] = addresses[i - 1] + 40;
    bool answered[ADDRESS_COUNT] = {0};
    unsigned visits[ADDRESS_COUNT] = {0};
    bool accepted = reader_proxy_ask(proxy, QUERY_CODE, addresses, ADDRESS_COUNT, answered, see_lines, visits) == 0;
    for (size_t i = 0; i < ADDRESS_COUNT; i++)
        require(answered[i] == visits[i] && (answered[i] || !accepted));
    require(reader_proxy_bytes(proxy) <= 3 * MIB && !(reader_proxy_take_trouble(proxy) & ~SYMBOL_TROUBLE_ALL));
    reader_proxy_free(proxy);
    return accepted;
}

REPLY_TARGET(symbols_reply, ask_for_symbols);

static bool ask_for_calls(void)
{
    struct call_site calls[4];
    ssize_t count = call_sites_list(program, main_address, calls, ARRAY_LENGTH(calls));
    require(count <= (ssize_t)ARRAY_LENGTH(calls));
    for (ssize_t i = 1; i < count; i++)
        require(calls[i].address > calls[i - 1].address);
    return count > 0;
}

REPLY_TARGET(calls_reply, ask_for_calls);

static bool ask_for_links(void)
{
    struct debug_links links;
    bool accepted = debug_links_read(linked, &links) == 0;
    require(strlen(links.separate_name) < sizeof(links.separate_name) && !strchr(links.separate_name, '/'));
    require(strlen(links.supplement_path) < sizeof(links.supplement_path));
    require(strlen(links.supplement_id) < sizeof(links.supplement_id) &&
            !links.supplement_id[strspn(links.supplement_id, "0123456789abcdef")]);
    return accepted;
}

REPLY_TARGET(links_reply, ask_for_links);

static bool ask_for_map(void)
{
    static const char map[] = "1000 40 JS:*parse /app/a.js:12:3\n1040 20 Builtin:Add\n1060 8 JS:~ /b.js:1:1\n";
    atomic_size_t index_bytes = 0;
    struct map_file file = {.fd = fuzz_file(map, strlen(map))};
    code_index_init(&file.index, &index_bytes, 256 * KIB);
    map_file_read(&file, 1);
    require(file.offset <= strlen(map));
    bool found = false;
    for (uint64_t address = 0x1000; address <= 0x1060; address += 0x20) {
        const struct jit_code *code = code_index_find(&file.index, address, 1);
        char text[MAP_SYMBOL_MAX_BYTES + 1];
        struct code_line line;
        if (code && map_file_symbol(&file, code, text, &line)) {
            require((code->is_anonymous || strstr(map, line.function)) && strstr(map, line.file ?: ""));
            found = true;
        }
    }
    code_index_clear(&file.index);
    close(file.fd);
    return found;
}

REPLY_TARGET(map_reply, ask_for_map);
