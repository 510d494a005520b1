#include "symbol/kernel_symbols.h"

#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"
#include "symbol/addresses.h"

#define READ_BYTES (16 * KIB)
/* The kernel gives no sizes. This stops the last function of a module from claiming whatever lies beyond it. */
#define MAX_FUNCTION_BYTES (128 * KIB)
/* The first few symbols may be offsets into the per-CPU area, so it takes many zeros to show that all are hidden. */
#define HIDDEN_AFTER_FUNCTIONS 64

struct loader {
    struct kernel_symbols *table;
    const uint64_t *addresses;
    size_t count;
    bool keep_all;
    bool first_only;
    size_t max_bytes;
    size_t hidden_functions;
    uint64_t lowest_unsorted; /* of the addresses that came after a higher one, or 0 */
    bool done;
    int code;
};

static uint64_t parse_address(const char **text)
{
    uint64_t address = 0;
    for (; **text > ' '; (*text)++)
        address = address << 4 | (uint64_t)((**text & 0xf) + (**text > '9' ? 9 : 0));
    return address;
}

/* The kernel lists aliases in order of preference, so the first one stays. */
static void add_symbol(struct loader *loader, uint64_t address, const char *name)
{
    struct kernel_symbols *table = loader->table;
    size_t served = loader->keep_all ? 0 : addresses_first_from(loader->addresses, loader->count, address);
    if (!loader->keep_all && (served == loader->count || loader->addresses[served] - address >= MAX_FUNCTION_BYTES))
        return;
    if (table->symbols.count) {
        struct kernel_symbol last = table->symbols.items[table->symbols.count - 1];
        if (address == last.address && last.name != STRING_NONE)
            return;
        if (address < last.address)
            loader->lowest_unsorted = MIN(loader->lowest_unsorted ?: address, address);
        bool serves_none = !loader->keep_all && last.address < address &&
                           addresses_first_from(loader->addresses, loader->count, last.address) == served;
        if (address == last.address || serves_none) {
            table->symbols.count--;
            if (last.name != STRING_NONE)
                string_pool_rewind(&table->names, last.name);
        }
    }
    struct kernel_symbol symbol = {address, name ? string_pool_add(&table->names, name, strlen(name)) : STRING_NONE};
    if ((name && symbol.name == STRING_NONE) || !array_push(&table->symbols, symbol))
        loader->code = ENOMEM;
    else if (table->symbols.count * sizeof(symbol) + table->names.text.count > loader->max_bytes)
        loader->code = E2BIG;
}

static void parse_line(struct loader *loader, const char *line)
{
    struct kernel_symbols *table = loader->table;
    uint64_t address = parse_address(&line);
    if (line[0] != ' ' || !line[1] || line[2] != ' ')
        return;
    const char *name = line + 3;
    if (name[0] == '_' && address) {
        if (strcmp(name, "_stext") == 0)
            table->image_start = address;
        bool image_ends = strcmp(name, "_etext") == 0;
        if (image_ends) {
            table->image_limit = address;
            /* Formatting the rest would cost the kernel as much again. */
            table->image_only =
                loader->addresses[0] >= table->image_start && loader->addresses[loader->count - 1] < address;
            loader->done = table->image_only;
        }
        if (image_ends || strcmp(name, "_einittext") == 0) {
            add_symbol(loader, address, NULL);
            return;
        }
        /* The padding before each function has a symbol, but never runs. */
        if (text_starts_with(name, "__pfx_") || text_starts_with(name, "__cfi_"))
            return;
    }
    if (!strchr("tTwW", line[1]))
        return;
    if (address)
        add_symbol(loader, address, name);
    loader->done = address ? loader->first_only : ++loader->hidden_functions == HIDDEN_AFTER_FUNCTIONS;
}

static void parse_file(struct loader *loader, int fd)
{
    char text[READ_BYTES];
    for (size_t held = 0; !loader->done && !loader->code;) {
        ssize_t count = read(fd, text + held, sizeof(text) - held);
        if (count < 0 && errno == EINTR)
            continue;
        if (count <= 0) {
            loader->code = count < 0 ? errno : 0;
            return;
        }
        char *line = text;
        char *end = text + held + count;
        for (char *newline; !loader->done && !loader->code && (newline = memchr(line, '\n', (size_t)(end - line)));) {
            *newline = '\0';
            parse_line(loader, line);
            line = newline + 1;
        }
        held = (size_t)(end - line);
        memmove(text, line, held);
    }
}

static int compare_symbols(const void *left, const void *right)
{
    const struct kernel_symbol *a = left;
    const struct kernel_symbol *b = right;
    if (a->address != b->address)
        return a->address < b->address ? -1 : 1;
    return (a->name < b->name) - (a->name > b->name);
}

/* The image comes first and in order, and is most of the table. */
static void sort_from(struct kernel_symbols *table, uint64_t address)
{
    size_t first = 0;
    while (first < table->symbols.count && table->symbols.items[first].address < address)
        first++;
    qsort(table->symbols.items + first, table->symbols.count - first, sizeof(*table->symbols.items), compare_symbols);
}

static int load(struct loader *loader, const char *path, struct error *error)
{
    struct kernel_symbols *table = loader->table;
    kernel_symbols_clear(table);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return error_set_errno(error, errno, "cannot open %s", path);
    parse_file(loader, fd);
    file_close(&fd);
    if (!loader->code && loader->hidden_functions && !table->symbols.count)
        loader->code = EPERM;
    if (loader->code) {
        kernel_symbols_clear(table);
        return error_set_errno(error, loader->code, "cannot read the addresses in %s", path);
    }
    if (loader->lowest_unsorted)
        sort_from(table, loader->lowest_unsorted);
    return 0;
}

int kernel_symbols_load(struct kernel_symbols *table, const char *path, const uint64_t *addresses, size_t count,
                        size_t max_bytes, struct error *error)
{
    struct loader loader = {
        .table = table, .addresses = addresses, .count = count, .keep_all = true, .max_bytes = max_bytes};
    return load(&loader, path, error);
}

int kernel_symbols_load_only(struct kernel_symbols *table, const char *path, const uint64_t *addresses, size_t count,
                             struct error *error)
{
    struct loader loader = {.table = table, .addresses = addresses, .count = count, .max_bytes = SIZE_MAX};
    return load(&loader, path, error);
}

bool kernel_symbols_are_shown(const char *path)
{
    struct kernel_symbols table = {0};
    struct loader loader = {.table = &table,
                            .addresses = &(uint64_t){0},
                            .count = 1,
                            .keep_all = true,
                            .first_only = true,
                            .max_bytes = SIZE_MAX};
    bool are_shown = load(&loader, path, NULL) == 0 && table.symbols.count;
    kernel_symbols_clear(&table);
    return are_shown;
}

void kernel_symbols_clear(struct kernel_symbols *table)
{
    array_clear(&table->symbols);
    string_pool_clear(&table->names);
    table->image_start = table->image_limit = 0;
    table->image_only = false;
}

const char *kernel_symbols_find(const struct kernel_symbols *table, uint64_t address)
{
    size_t low = 0;
    for (size_t high = table->symbols.count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (table->symbols.items[middle].address <= address)
            low = middle + 1;
        else
            high = middle;
    }
    if (!low || address - table->symbols.items[low - 1].address >= MAX_FUNCTION_BYTES)
        return NULL;
    return string_pool_get(&table->names, table->symbols.items[low - 1].name);
}
