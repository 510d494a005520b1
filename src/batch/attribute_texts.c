#include "batch/attribute_texts.h"

#include <string.h>

struct known_variable {
    struct frame frame;
    char name[240];
};

void stack_text_init(struct stack_text *text)
{
    text->length = 0;
    text->bytes[sizeof(text->bytes) - 1] = '\0';
}

const char *stack_text_string(const struct stack_text *text)
{
    return text->bytes + sizeof(text->bytes) - 1 - text->length;
}

void stack_text_add_caller(struct stack_text *text, const char *function)
{
    size_t length = strlen(function), room = sizeof(text->bytes) - 1 - text->length;
    if (length + 1 > room)
        return;
    if (text->length)
        text->bytes[--room] = ';';
    room -= length;
    for (size_t i = 0; i < length; i++)
        text->bytes[room + i] = function[i] == ';' ? ',' : function[i];
    text->length = sizeof(text->bytes) - 1 - room;
}

void stack_text_add_frame(struct stack_text *text, const struct frame_symbols *symbols, struct frame frame)
{
    if (frame.source && frame.source->kind == CODE_KERNEL)
        return;
    size_t line_count;
    const struct named_line *lines = frame_symbols_find(symbols, frame, &line_count);
    for (size_t i = 0; i < line_count; i++)
        stack_text_add_caller(text, frame_symbols_text(symbols, lines[i].function));
}

void attribute_texts_init(struct attribute_texts *texts, const struct frame_symbols *symbols)
{
    texts->symbols = symbols;
    texts->variables = HASH_TABLE_OF(struct known_variable, frame);
}

void attribute_texts_clear(struct attribute_texts *texts)
{
    hash_table_clear(&texts->variables);
}

static const char *name_variable(struct attribute_texts *texts, struct frame frame)
{
    bool created;
    struct known_variable *known = frame.source && frame.source->ops->name_variable
                                       ? hash_table_insert(&texts->variables, &frame, &created)
                                       : NULL;
    if (known && created &&
        !frame.source->ops->name_variable(frame.source, frame.address, known->name, sizeof(known->name)))
        known->name[0] = '\0';
    return known ? known->name : "";
}

static const char *name_stack(struct attribute_texts *texts, const struct sample_set *set, uint32_t stack)
{
    stack_text_init(&texts->stack);
    for (; stack != SAMPLE_EMPTY_STACK; stack = sample_set_node(set, stack).caller)
        stack_text_add_frame(&texts->stack, texts->symbols, sample_set_frame(set, sample_set_node(set, stack).frame));
    return stack_text_string(&texts->stack);
}

const char *attribute_texts_find(struct attribute_texts *texts, const struct sample_set *set,
                                 struct attribute_value value)
{
    switch (value.form) {
    case VALUE_TEXT:
        return value.text;
    case VALUE_VARIABLE:
        return name_variable(texts, value.variable);
    case VALUE_STACK:
        return name_stack(texts, set, value.stack);
    default:
        return "";
    }
}
