#include "symbol/reader_proxy.h"

#include <stdio.h>

#include "elf/parser.h"
#include "symbol/reply_check.h"
#include "symbol/reply_writer.h"
#include "symbol/symbol_reader.h"

/* Each costs another pass over the file's tables. */
#define MAX_REPLIES 16
/* Several times what the reader allows itself. */
#define MAX_CPU_NS (10 * NS_PER_S)
/* For a cold disk or a CPU limit. */
#define DEADLINE_NS (60 * NS_PER_S)

struct reader_settings {
    uint64_t max_bytes;
    char module[MODULE_NAME_BYTES];
};

struct symbol_question {
    struct reader_settings settings;
    uint32_t query;
    uint32_t count;
    uint64_t addresses[];
};

/* In the parser. */

static void release_reader(void *reader)
{
    symbol_reader_free(reader);
}

static struct symbol_reader *find_reader(struct parser_job *job, const struct reader_settings *settings)
{
    if (!job->state->kept) {
        struct debug_files debug = {.separate = job->files[1], .supplement = job->files[2]};
        job->state->kept = symbol_reader_new(job->files[0], &debug, settings->module, settings->max_bytes);
        job->state->release = release_reader;
    }
    return job->state->kept;
}

static int serve_symbols(struct parser_job *job)
{
    const struct symbol_question *question = (const void *)job->input.at;
    struct symbol_reader *reader = find_reader(job, &question->settings);
    struct reply_writer writer = {0};
    if (!reader || (question->query == QUERY_CODE &&
                    !symbol_reader_describe(reader, question->addresses, question->count, reply_writer_add, &writer)))
        return ENOMEM;
    for (size_t i = 0; question->query == QUERY_VARIABLES && i < question->count; i++) {
        char name[READABLE_NAME_BYTES];
        symbol_reader_find_variable(reader, question->addresses[i], name);
        reply_writer_add(&writer, i, &(struct code_line){.function = name}, 1);
    }
    writer.trouble |= symbol_reader_take_trouble(reader);
    reply_writer_finish(&writer, symbol_reader_bytes(reader), job->reply);
    return 0;
}

/* In the agent. */

struct reader_proxy {
    struct elf_file *file;
    struct debug_files debug;
    struct reader_settings settings;
    struct parser_state state;
    size_t kept_bytes;
    unsigned trouble;
};

struct asking {
    struct reader_proxy *proxy;
    struct symbol_question *question;
    size_t *indexes; /* the caller's, of the addresses in the question */
    bool *answered;
    code_visitor *visit;
    void *context;
};

static void visit_answer(void *context, size_t index, const struct code_line *lines, size_t count)
{
    const struct asking *asking = context;
    asking->answered[asking->indexes[index]] = true;
    asking->visit(asking->context, asking->indexes[index], lines, count);
}

static bool accept_symbols(struct cursor *reply, void *result)
{
    struct asking *asking = result;
    struct cursor all = cursor_take(reply, cursor_left(reply));
    struct checked_reply checked;
    if (checked_reply_init(&checked, all.at, cursor_left(&all), asking->question->count,
                           asking->question->query == QUERY_CODE) != 0)
        return errno == ENOMEM;
    /* Any more would be treated alike, and could overflow a sum. */
    asking->proxy->kept_bytes = MIN(checked.kept_bytes, 2 * asking->proxy->settings.max_bytes);
    asking->proxy->trouble |= checked.trouble;
    checked_reply_visit(&checked, visit_answer, asking);
    checked_reply_clear(&checked);
    return true;
}

PARSER_REQUEST(symbols_request, .name = "symbols", .lane = PARSER_LANE_SYMBOLS, .deadline_ns = DEADLINE_NS,
               .max_cpu_ns = MAX_CPU_NS, .max_reply_bytes = SYMBOL_REPLY_MAX_BYTES, .serve = serve_symbols,
               .accept = accept_symbols);

static size_t list_unanswered(struct asking *asking, const uint64_t *addresses, size_t count)
{
    uint32_t left = 0;
    for (size_t i = 0; i < count; i++) {
        if (!asking->answered[i]) {
            asking->question->addresses[left] = addresses[i];
            asking->indexes[left++] = i;
        }
    }
    return asking->question->count = left;
}

/* 0 or a code for errno. */
static int ask_until_answered(struct asking *asking, const uint64_t *addresses, size_t count)
{
    struct reader_proxy *proxy = asking->proxy;
    for (size_t replies = 0, left, before = SIZE_MAX; (left = list_unanswered(asking, addresses, count)); replies++) {
        if (left == before || replies == MAX_REPLIES)
            return left == before ? ENOMEM : E2BIG;
        before = left;
        struct parser_call call = {.files = {proxy->file, proxy->debug.separate, proxy->debug.supplement},
                                   .input = asking->question,
                                   .input_bytes = sizeof(*asking->question) + left * sizeof(*addresses),
                                   .state = &proxy->state,
                                   .result = asking};
        if (parser_ask(&symbols_request, &call) != 0)
            return errno;
    }
    return 0;
}

int reader_proxy_ask(struct reader_proxy *proxy, enum symbol_query query, const uint64_t *addresses, size_t count,
                     bool *answered, code_visitor *visit, void *context)
{
    struct asking asking = {.proxy = proxy,
                            .question = malloc(sizeof(*asking.question) + count * sizeof(*addresses)),
                            .indexes = calloc(count + 1, sizeof(*asking.indexes)),
                            .answered = answered,
                            .visit = visit,
                            .context = context};
    int code = ENOMEM;
    if (asking.question && asking.indexes) {
        *asking.question = (struct symbol_question){.settings = proxy->settings, .query = query};
        code = ask_until_answered(&asking, addresses, count);
    }
    free(asking.indexes);
    free(asking.question);
    if (code == ENOMEM || code == E2BIG)
        proxy->trouble |= SYMBOL_TROUBLE_SHED;
    errno = code;
    return code ? -1 : 0;
}

struct reader_proxy *reader_proxy_new(struct elf_file *file, const struct debug_files *debug, const char *module,
                                      size_t max_bytes)
{
    struct reader_proxy *proxy = calloc(1, sizeof(*proxy));
    if (!proxy)
        return NULL;
    proxy->file = elf_file_hold(file);
    proxy->debug = debug_files_hold(debug);
    proxy->settings.max_bytes = max_bytes;
    snprintf(proxy->settings.module, sizeof(proxy->settings.module), "%s", module);
    return proxy;
}

void reader_proxy_free(struct reader_proxy *proxy)
{
    if (!proxy)
        return;
    parser_state_clear(&proxy->state);
    debug_files_release(&proxy->debug);
    elf_file_release(proxy->file);
    free(proxy);
}

size_t reader_proxy_bytes(const struct reader_proxy *proxy)
{
    return sizeof(*proxy) + proxy->kept_bytes;
}

const struct debug_files *reader_proxy_debug_files(const struct reader_proxy *proxy)
{
    return &proxy->debug;
}

unsigned reader_proxy_take_trouble(struct reader_proxy *proxy)
{
    unsigned trouble = proxy->trouble;
    proxy->trouble = 0;
    return trouble;
}
