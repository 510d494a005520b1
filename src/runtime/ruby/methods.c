#include "runtime/ruby/methods.h"

#include <stdio.h>
#include <string.h>

#include "base/text.h"

#define MAX_LABEL_BYTES 256

bool ruby_frame_next(const struct runtime_walk *walk, size_t *word, struct ruby_frame *frame)
{
    const uint64_t flags = RUBY_WORD_ENTRY | RUBY_WORD_BODY | RUBY_WORD_IN_METHOD;
    const uint64_t *pair = walk->words + *word;
    if (*word + 2 > walk->word_count || (pair[0] & RUBY_WORD_IN_METHOD && *word + 4 > walk->word_count))
        return false;
    *frame = (struct ruby_frame){.pc = (uint32_t)pair[1], .is_entry = pair[0] & RUBY_WORD_ENTRY};
    *word += pair[0] & RUBY_WORD_IN_METHOD ? 4 : 2;
    if (pair[0] & RUBY_WORD_BODY) {
        frame->body = pair[0] & RUBY_WORD_ADDRESS;
        frame->body_cookie = (uint32_t)(pair[1] >> 32);
        if (!(pair[0] & RUBY_WORD_IN_METHOD))
            return true;
        pair += 2;
    }
    frame->method = pair[0] & ~flags;
    frame->method_cookie = (uint32_t)(pair[1] >> 32);
    return true;
}

struct method {
    char qualifier[RUNTIME_NAME_MAX_BYTES / 2];
    char name[MAX_LABEL_BYTES];
};

static bool is_same_method(struct runtime_walk *walk, const struct ruby_frame *frame)
{
    const struct ruby_chain *chain = ruby_chain_of(walk);
    return ruby_read_method(walk, frame->method & RUBY_WORD_ADDRESS) && chain->method_word == frame->method &&
           chain->method_cookie == frame->method_cookie;
}

static bool read_method(struct ruby_objects *objects, struct runtime_walk *walk, const struct ruby_frame *frame,
                        struct method *method)
{
    const struct ruby_chain *chain = ruby_chain_of(walk);
    return is_same_method(walk, frame) &&
           ruby_read_id(objects, walk, chain->method_id, method->name, sizeof(method->name)) &&
           ruby_read_qualifier(objects, walk, chain->method_owner, method->qualifier, sizeof(method->qualifier));
}

/* A file that was named by a relative path has its real one too. */
static bool read_path(const struct runtime_walk *walk, uint64_t path, char *text, size_t text_bytes)
{
    return ruby_read_string(walk, path, text, text_bytes) ||
           ruby_read_string(walk, ruby_read_element(walk, path, 1), text, text_bytes) ||
           ruby_read_string(walk, ruby_read_element(walk, path, 0), text, text_bytes);
}

/* `method` is NULL outside of one. A label is its base label, after any "block in". */
static bool name_body(const struct runtime_walk *walk, const struct method *method, bool must_be_its_own,
                      struct cached_name *place)
{
    char label[MAX_LABEL_BYTES + 64], base[MAX_LABEL_BYTES];
    if (!ruby_read_string(walk, ruby_field(walk, RUBY_BODY_LABEL), label, sizeof(label)) ||
        (method && !ruby_read_string(walk, ruby_field(walk, RUBY_BODY_BASE_LABEL), base, sizeof(base))))
        return false;
    bool is_its_own = method && strcmp(base, method->name) == 0;
    if (is_its_own && text_ends_with(label, base))
        snprintf(place->function, sizeof(place->function), "%.*s%s%s", (int)(strlen(label) - strlen(base)), label,
                 method->qualifier, base);
    else
        snprintf(place->function, sizeof(place->function), "%s", label);
    return is_its_own || !must_be_its_own;
}

static bool read_body(struct runtime_walk *walk, const struct ruby_frame *frame, const struct method *method,
                      struct cached_name *place, ruby_lines *lines)
{
    uint64_t body = frame->body ? frame->body : ruby_body_of(walk, ruby_chain_of(walk)->method_iseq);
    uint64_t cookie = ruby_read_body(walk, body, method);
    if (!cookie || (frame->body && cookie != frame->body_cookie))
        return false;
    uint64_t label = ruby_field(walk, RUBY_BODY_LABEL);
    int32_t first_line = (int32_t)ruby_field(walk, RUBY_BODY_FIRST_LINE);
    /* 3.1 has it as one of Ruby's integers. */
    first_line /= ruby_settings_of(walk)->layout.version == RUBY_VERSION(3, 1) ? 2 : 1;
    place->first_line = (uint32_t)MAX(first_line, 0);
    place->number = (uint32_t)ruby_field(walk, RUBY_BODY_CODE);
    return name_body(walk, method, !frame->body, place) &&
           read_path(walk, ruby_field(walk, RUBY_BODY_PATH), place->file, sizeof(place->file)) &&
           ruby_lines_read(lines, walk) && ruby_read_body(walk, body, method) == cookie &&
           ruby_field(walk, RUBY_BODY_LABEL) == label;
}

bool ruby_method_read(struct ruby_objects *objects, struct runtime_walk *walk, const struct ruby_frame *frame,
                      struct cached_name *place, ruby_lines *lines)
{
    struct method method, again;
    if (!frame->method)
        return frame->body && read_body(walk, frame, NULL, place, lines);
    if (!read_method(objects, walk, frame, &method))
        return false;
    if (frame->body || ruby_chain_of(walk)->method_iseq) {
        if (!read_body(walk, frame, &method, place, lines))
            return false;
    } else {
        snprintf(place->function, sizeof(place->function), "%s%s", method.qualifier, method.name);
        place->file[0] = 0;
        place->first_line = place->number = 0;
    }
    /* The target has been running meanwhile, and a string's slot may have passed to another between two reads. */
    return read_method(objects, walk, frame, &again) && strcmp(method.name, again.name) == 0 &&
           strcmp(method.qualifier, again.qualifier) == 0;
}
