#include "support/symbols.h"

#include <dlfcn.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"

struct test_path path_of(const char *format, ...)
{
    struct test_path path;
    va_list arguments;
    va_start(arguments, format);
    assert_true(vsnprintf(path.text, sizeof(path.text), format, arguments) < TEST_PATH_BYTES);
    va_end(arguments);
    return path;
}

bool has_fixture(const char *name)
{
    bool exists = access(path_of(SYMBOL_FIXTURES "/%s", name).text, R_OK) == 0;
    if (!exists)
        print_message("skipping %s: this machine lacks the tool that builds it\n", name);
    return exists;
}

struct test_path fixture(const char *name)
{
    if (!has_fixture(name))
        skip();
    return path_of(SYMBOL_FIXTURES "/%s", name);
}

struct test_path loaded_library(const char *name)
{
    struct link_map *map;
    assert_int_equal(dlinfo(dlopen(name, RTLD_LAZY), RTLD_DI_LINKMAP, &map), 0);
    return path_of("%s", map->l_name);
}

FILE *tool_output(const char *format, ...)
{
    char command[4096];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(command, sizeof(command), format, arguments);
    va_end(arguments);
    FILE *pipe = popen(command, "r");
    FILE *copy = tmpfile();
    assert_true(pipe && copy);
    char bytes[4096];
    for (size_t count; !feof(pipe) && !ferror(pipe) && (count = fread(bytes, 1, sizeof(bytes), pipe));)
        assert_int_equal(fwrite(bytes, 1, count, copy), count);
    if (pclose(pipe) != 0)
        fail_msg("this command failed: %s", command);
    assert_int_equal(fseek(copy, 0, SEEK_SET), 0);
    return copy;
}

int read_words(FILE *input, struct words *words)
{
    if (!fgets(words->line, sizeof(words->line), input))
        return -1;
    int count = 0;
    char *rest = words->line;
    while (count < (int)ARRAY_LENGTH(words->at) && (words->at[count] = strtok_r(rest, " \t\n", &rest)))
        count++;
    return count;
}

uint64_t from_hex(const char *text)
{
    return strtoull(text, NULL, 16);
}

struct elf_range nm_symbol(const char *path, const char *name)
{
    FILE *output = tool_output("nm -P --defined-only %s", path);
    struct elf_range symbol = {0};
    struct words words;
    for (int count; (count = read_words(output, &words)) >= 0;)
        if (count >= 3 && strcmp(words.at[0], name) == 0)
            symbol = (struct elf_range){from_hex(words.at[2]), 0, count > 3 ? from_hex(words.at[3]) : 0};
    fclose(output);
    if (!symbol.address)
        fail_msg("nm finds no %s in %s", name, path);
    return symbol;
}

struct elf_file *open_elf(const char *path)
{
    struct error error;
    struct elf_file *file = elf_file_open_data(open(path, O_RDONLY | O_CLOEXEC), &error);
    if (!file)
        fail_msg("%s: %s", path, error.text);
    return file;
}

void *read_whole_file(const char *path, size_t *size)
{
    struct elf_file *file = open_elf(path);
    *size = elf_file_size(file);
    void *bytes = malloc(*size);
    assert_int_equal(elf_file_read(file, 0, bytes, *size), 0);
    elf_file_release(file);
    return bytes;
}

void damage(uint8_t *bytes, struct elf_range range, unsigned seed, int count)
{
    static const uint8_t extremes[] = {0, 0x7f, 0x80, 0xff};
    for (int i = 0; i < count; i++) {
        unsigned choice = (unsigned)rand_r(&seed);
        bytes[range.offset + (unsigned)rand_r(&seed) % range.size] =
            choice & 1 ? extremes[choice / 2 % ARRAY_LENGTH(extremes)] : (uint8_t)(choice >> 8);
    }
}

uint64_t *spread_addresses(struct elf_range range, size_t *count)
{
    *count = MIN(*count, range.size);
    uint64_t *addresses = calloc(*count + 1, sizeof(*addresses));
    for (size_t i = 0; addresses && i < *count; i++)
        addresses[i] = range.address + i * range.size / *count;
    return addresses;
}

static void keep_message(void *context, UNUSED enum log_level level, const char *message)
{
    struct test_symbolizer *test = context;
    test->messages++;
    snprintf(test->last_message, sizeof(test->last_message), "%s", message);
}

void test_symbolizer_start(struct test_symbolizer *test, size_t max_bytes, const char *debuginfod_urls)
{
    *test = (struct test_symbolizer){.log = log_new(LOG_LEVEL_INFO, keep_message, test)};
    test->symbolizer =
        symbolizer_new(&(struct symbolizer_config){test->log, &test->counters, max_bytes, debuginfod_urls}, NULL);
    assert_non_null(test->symbolizer);
}

void test_symbolizer_stop(struct test_symbolizer *test)
{
    symbolizer_free(test->symbolizer);
    log_free(test->log);
}

struct code_source *test_source(struct test_symbolizer *test, const char *root, const char *path)
{
    struct elf_file *file = open_elf(path_of("%s%s", root ? root : "", path).text);
    int root_fd = root ? open(root, O_PATH | O_CLOEXEC) : -1;
    struct code_source *source = symbolizer_native_source(test->symbolizer, file, path, root_fd);
    assert_non_null(source);
    file_close(&root_fd);
    elf_file_release(file);
    return source;
}

static void keep_naming(void *context, UNUSED size_t index, const struct code_line *lines, size_t count)
{
    struct naming *naming = context;
    const struct code_line *line = &lines[count - 1];
    naming->line_count = count;
    snprintf(naming->function, sizeof(naming->function), "%s", line->function);
    snprintf(naming->system_name, sizeof(naming->system_name), "%s", line->system_name ? line->system_name : "");
    snprintf(naming->file, sizeof(naming->file), "%s", line->file ? line->file : "");
}

struct naming name_address(struct code_source *source, uint64_t address)
{
    struct naming naming = {0};
    source->ops->describe(source, &address, 1, keep_naming, &naming);
    return naming;
}

static void keep_line_count(void *context, size_t index, const struct code_line *lines, size_t count)
{
    size_t *line_counts = context;
    assert_int_equal(line_counts[index], 0);
    line_counts[index] = count;
    for (size_t i = 0; i < count; i++)
        assert_true(strlen(lines[i].function) > 0);
}

size_t name_all(struct code_source *source, const uint64_t *addresses, size_t count)
{
    size_t *line_counts = calloc(count + 1, sizeof(*line_counts));
    source->ops->describe(source, addresses, count, keep_line_count, line_counts);
    size_t inlined = 0;
    for (size_t i = 0; line_counts && i < count; i++) {
        assert_true(line_counts[i] > 0);
        inlined += line_counts[i] > 1;
    }
    free(line_counts);
    return inlined;
}
