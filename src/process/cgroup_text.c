#include "process/cgroup_text.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/macros.h"
#include "base/text.h"

bool cgroup_next_line(const char **text, struct cgroup_line *line)
{
    while (**text) {
        const char *start = *text;
        const char *end = strchrnul(start, '\n');
        *text = end + (*end != '\0');
        /* A path may hold colons itself. */
        const char *first = memchr(start, ':', (size_t)(end - start));
        const char *second = first ? memchr(first + 1, ':', (size_t)(end - first - 1)) : NULL;
        if (second) {
            *line =
                (struct cgroup_line){first + 1, (size_t)(second - first - 1), second + 1, (size_t)(end - second - 1)};
            return true;
        }
    }
    return false;
}

bool cgroup_is_container_id(const char *text, size_t length)
{
    return length == CONTAINER_ID_LENGTH && strspn(text, "0123456789abcdef") >= length;
}

/* The id that ends the name, alone or after "-", ":" or Kata's "_", and before any ".scope". */
static const char *find_id(char *name)
{
    if (text_ends_with(name, ".scope"))
        name[strlen(name) - strlen(".scope")] = '\0';
    size_t length = strlen(name);
    if (length < CONTAINER_ID_LENGTH)
        return NULL;
    const char *id = name + length - CONTAINER_ID_LENGTH;
    return cgroup_is_container_id(id, CONTAINER_ID_LENGTH) && (id == name || strchr("-:_", id[-1])) ? id : NULL;
}

/* "podUID", or for systemd "kubepods-CLASS-podUID.slice" with underscores for its dashes. */
static void read_pod_uid(char uid[POD_UID_LENGTH + 1], const char *name)
{
    const char *inner = strstr(name, "-pod");
    const char *start = inner ? inner + strlen("-pod") : text_starts_with(name, "pod") ? name + strlen("pod") : "";
    size_t length = strspn(start, "0123456789abcdef-_");
    if ((length != POD_UID_LENGTH && length != STATIC_POD_UID_LENGTH) || (start[length] && start[length] != '.'))
        return;
    for (size_t i = 0; i < length; i++)
        uid[i] = (char)(start[i] == '_' ? '-' : start[i]);
    uid[length] = '\0';
}

static void unescape_unit(char *unit, const char *name)
{
    for (; *name; unit++) {
        bool escaped =
            name[0] == '\\' && name[1] == 'x' && isxdigit((unsigned char)name[2]) && isxdigit((unsigned char)name[3]);
        *unit = escaped ? (char)strtol((char[]){name[2], name[3], '\0'}, NULL, 16) : *name;
        name += escaped ? 4 : 1;
    }
    *unit = '\0';
}

/* The deepest name wins. Returns how much the line says. */
static size_t read_line(const struct cgroup_line *line, struct cgroup_facts *facts)
{
    *facts = (struct cgroup_facts){0};
    snprintf(facts->path, sizeof(facts->path), "%.*s", (int)line->path_length, line->path);
    size_t depth = 0, id_depth = 0;
    for (const char *at = line->path, *end = at + line->path_length; at < end; at++) {
        char name[sizeof(facts->unit)];
        const char *slash = memchr(at, '/', (size_t)(end - at));
        snprintf(name, sizeof(name), "%.*s", (int)((slash ? slash : end) - at), at);
        at = slash ? slash : end;
        depth += name[0] != '\0';
        bool is_unit = text_ends_with(name, ".service");
        read_pod_uid(facts->pod_uid, name);
        const char *id = find_id(name);
        /* A monitor carries the id of the container that it watches from outside. */
        if (id && strstr(name, "-conmon-")) {
            facts->pod_uid[0] = '\0';
        } else if (id) {
            memcpy(facts->container_id, id, sizeof(facts->container_id));
            id_depth = depth;
            facts->unit[0] = '\0';
        } else if (is_unit) {
            /* That one is a user's whole session, not a service. */
            unescape_unit(facts->unit, text_starts_with(name, "user@") ? "" : name);
        }
    }
    return id_depth << 16 | (size_t)(facts->unit[0] != '\0') << 15 | MIN(depth, 0x7fff);
}

struct cgroup_facts cgroup_read_facts(const char *text)
{
    struct cgroup_facts best = {0};
    size_t best_score = 0;
    for (struct cgroup_line line; cgroup_next_line(&text, &line);) {
        struct cgroup_facts facts;
        size_t score = read_line(&line, &facts);
        if (score >= best_score) {
            best = facts;
            best_score = score;
        }
    }
    return best;
}
