#include "elf/parser/serve.h"

/* The linker's names for the ends of a section. */
extern const struct parser_request *const first_row[] __asm__("__start_parser_requests");
extern const struct parser_request *const row_limit[] __asm__("__stop_parser_requests");

static int (*interceptor)(const struct parser_request *request, int code, struct parser_buffer *reply);

void parser_intercept(int (*intercept)(const struct parser_request *request, int code, struct parser_buffer *reply))
{
    interceptor = intercept;
}

uint32_t parser_request_number(const struct parser_request *request)
{
    uint32_t number = 0;
    while (first_row[number] != request)
        number++;
    return number;
}

const struct parser_request *parser_request_at(uint32_t number)
{
    return number < row_limit - first_row ? first_row[number] : NULL;
}

void parser_put(struct parser_buffer *buffer, const void *bytes, size_t count)
{
    buffer->failed = buffer->failed || !array_reserve(&buffer->bytes, buffer->bytes.count + count);
    if (buffer->failed || !count)
        return;
    memcpy(buffer->bytes.items + buffer->bytes.count, bytes, count);
    buffer->bytes.count += count;
}

void parser_put_string(struct parser_buffer *buffer, const char *text)
{
    parser_put(buffer, text ? text : "", text ? strlen(text) + 1 : 1);
}

void parser_take(struct cursor *cursor, void *bytes, size_t count)
{
    struct cursor taken = cursor_take(cursor, count);
    if (taken.at)
        memcpy(bytes, taken.at, count);
    else if (count)
        memset(bytes, 0, count);
}

bool parser_accept_bool(struct cursor *reply, void *result)
{
    uint8_t value = cursor_u8(reply);
    *(bool *)result = value;
    return value <= 1;
}

int parser_serve(const struct parser_request *request, struct parser_job *job)
{
    int code = request->serve(job);
    if (interceptor)
        code = interceptor(request, code, job->reply);
    if (!code && job->reply->failed)
        return ENOMEM;
    return !code && job->reply->bytes.count > request->max_reply_bytes ? E2BIG : code;
}

bool parser_accept(const struct parser_request *request, const struct parser_buffer *reply, void *result)
{
    struct cursor cursor = cursor_over(reply->bytes.count ? reply->bytes.items : (uint8_t *)"", reply->bytes.count);
    return request->accept(&cursor, result) && !cursor.failed && !cursor_left(&cursor);
}

void parser_state_release_kept(struct parser_state *state)
{
    if (state->kept)
        state->release(state->kept);
    state->kept = NULL;
}
