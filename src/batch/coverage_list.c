#include "batch/coverage_list.h"

#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "batch/json_fields.h"

#define MAX_PIDS_IN_COMMAND 4

static void add_remedy(json_t *object, const struct coverage_entry *entry, bool *failed)
{
    const char *remedy = entry->gap.remedy, *option = remedy ? strstr(remedy, COVERAGE_PID_OPTION) : NULL;
    char pids[MAX_PIDS_IN_COMMAND * 12] = "";
    for (size_t i = 0, length = 0; entry->pids.count <= MAX_PIDS_IN_COMMAND && i < entry->pids.count; i++)
        length += (size_t)snprintf(pids + length, sizeof(pids) - length, "%s%u", i ? "," : "", entry->pids.items[i]);
    char *exact = option && pids[0] ? text_format("%.*s-p %s%s", (int)(option - remedy), remedy, pids,
                                                  option + strlen(COVERAGE_PID_OPTION))
                                    : NULL;
    json_text_field(object, "remedy", exact ? exact : remedy, failed);
    free(exact);
}

static json_t *entry_json(const struct coverage_entry *entry, enum profile_kind kind, bool *failed)
{
    json_t *object = json_object();
    json_number_field(object, "pid", entry->pids.count ? entry->pids.items[0] : 0, failed);
    json_text_field(object, "comm", entry->comm, failed);
    json_text_field(object, "profile", profile_formats[kind].name, failed);
    json_text_field(object, "state", coverage_state_name(entry->gap.state), failed);
    json_text_field(object, "reason", entry->gap.reason, failed);
    add_remedy(object, entry, failed);
    if (entry->pids.count > 1) {
        json_t *pids = json_array();
        for (size_t i = 0; i < entry->pids.count; i++)
            json_append(pids, json_integer(entry->pids.items[i]), failed);
        json_field(object, "pids", pids, failed);
    }
    if (entry->has_more_pids)
        json_field(object, "more_pids", json_true(), failed);
    return object;
}

static void append_entries(json_t *list, const struct coverage_entry *entry, unsigned profiles, bool *failed)
{
    for (int kind = 0; kind < PROFILE_COUNT; kind++) {
        /* Of a profile that the batch lacks, all there is to say is that it failed. */
        bool is_failure =
            entry->gap.profiles == PROFILE_BIT(kind) && entry->gap.state == COVERAGE_NONE && !entry->pids.count;
        if (is_failure || entry->gap.profiles & profiles & PROFILE_BIT(kind))
            json_append(list, entry_json(entry, kind, failed), failed);
    }
}

json_t *coverage_list_json(const struct coverage *coverage, unsigned profiles, bool *failed)
{
    json_t *list = json_array();
    for (size_t i = 0; i < coverage->entries.count; i++)
        append_entries(list, &coverage->entries.items[i], profiles, failed);
    struct coverage_entry rest = {.gap = coverage_no_room};
    rest.gap.profiles = coverage->omitted_profiles;
    append_entries(list, &rest, profiles, failed);
    return list;
}
