#include "cli/doctor/findings.h"

#include <string.h>

#include "base/text.h"

static const char *const verdict_names[] = {"works", "limited", "fails"};

json_t *finding_text(const char *text)
{
    char *clean = text ? text_clean_copy(text, strlen(text)) : NULL;
    json_t *value = clean ? json_string(clean) : json_null();
    free(clean);
    return value;
}

json_t *finding_new(enum verdict verdict, const char *detail, const char *remedy)
{
    return json_pack("{ss so so}", "status", verdict_names[verdict], "detail", finding_text(detail), "remedy",
                     finding_text(remedy));
}

static const char *text_of(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

bool finding_fails(const json_t *finding)
{
    return strcmp(text_of(finding, "status"), verdict_names[VERDICT_FAILS]) == 0;
}

static void add_note(void *notes, enum log_level level UNUSED, const char *message)
{
    json_array_append_new(notes, json_string(message));
}

struct log *findings_log_new(json_t *notes)
{
    return log_new(LOG_LEVEL_INFO, add_note, notes);
}

static void print_group(json_t *group)
{
    const char *name;
    json_t *finding;
    const char *last_remedy = "";
    json_object_foreach(group, name, finding)
    {
        const char *remedy = text_of(finding, "remedy");
        printf("  %-8s %-8s %s\n", name, text_of(finding, "status"), text_of(finding, "detail"));
        if (*remedy)
            printf("%20s%s\n", "", strcmp(remedy, last_remedy) == 0 ? "(as above)" : remedy);
        last_remedy = remedy;
    }
}

static void print_notes(const json_t *notes)
{
    for (size_t i = 0; i < json_array_size(notes); i++)
        printf("  Note: %s\n", json_string_value(json_array_get(notes, i)));
}

static bool is_same_gap(const json_t *left, const json_t *right)
{
    static const char *const keys[] = {"pid", "comm", "state", "reason", "remedy"};
    for (size_t i = 0; i < ARRAY_LENGTH(keys); i++) {
        if (!json_equal(json_object_get(left, keys[i]), json_object_get(right, keys[i])))
            return false;
    }
    return true;
}

/* A gap has one entry for each of its profiles, and these follow each other. */
static void print_coverage(const json_t *process)
{
    const json_t *coverage = json_object_get(process, "coverage");
    const char *separator = "\n  ";
    for (size_t i = 0; i < json_array_size(coverage); i++) {
        const json_t *gap = json_array_get(coverage, i);
        printf("%s%s", separator, text_of(gap, "profile"));
        separator = ", ";
        if (is_same_gap(gap, json_array_get(coverage, i + 1)))
            continue;
        separator = "  ";
        if (*text_of(gap, "comm") && strcmp(text_of(gap, "comm"), text_of(process, "name")) != 0)
            printf(" of its descendant %s", text_of(gap, "comm"));
        printf(" %snot measured: %s\n", strcmp(text_of(gap, "state"), "none") == 0 ? "" : "partly ",
               text_of(gap, "reason"));
        if (*text_of(gap, "remedy"))
            printf("    Remedy: %s\n", text_of(gap, "remedy"));
    }
}

static void print_process(const json_t *process)
{
    printf("\nProcess %" JSON_INTEGER_FORMAT " (%s), runtime: %s\n",
           json_integer_value(json_object_get(process, "pid")), text_of(process, "name"), text_of(process, "runtime"));
    print_group(json_object_get(process, "checks"));
    print_notes(json_object_get(process, "notes"));
    print_coverage(process);
    const json_t *files = json_object_get(process, "files");
    if (json_array_size(files))
        printf("\n  %-18s %-12s %s\n", "Symbols", "Unwind data", "File");
    for (size_t i = 0; i < json_array_size(files); i++) {
        const json_t *file = json_array_get(files, i);
        printf("  %-18s %-12s %s\n", text_of(file, "symbols"), text_of(file, "unwind"), text_of(file, "path"));
    }
}

void findings_print(const json_t *findings)
{
    const char *engine = text_of(findings, "engine");
    printf("Linux %s on %s, engine: %s\n", text_of(findings, "kernel"), text_of(findings, "machine"),
           *engine ? engine : "none");
    print_group(json_object_get(findings, "profiles"));
    print_notes(json_object_get(findings, "notes"));
    const json_t *processes = json_object_get(findings, "processes");
    for (size_t i = 0; i < json_array_size(processes); i++)
        print_process(json_array_get(processes, i));
}
