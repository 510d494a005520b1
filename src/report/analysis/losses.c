#include "report/analysis/losses.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#define COLLECTOR_WORDS(name, noun)                                                                         \
    {                                                                                                       \
        name ".lost", noun " samples", name ".overflow", noun " samples' stacks", name ".contexts_dropped", \
            noun " samples' trace ids or labels"                                                            \
    }

static const char *const collector_words[PROFILE_COUNT][6] = {
    [PROFILE_CPU] = COLLECTOR_WORDS("cpu", "CPU"),
    [PROFILE_ALLOC] = COLLECTOR_WORDS("alloc", "allocation"),
    [PROFILE_LOCK] = COLLECTOR_WORDS("lock", "lock"),
    [PROFILE_OFFCPU] = COLLECTOR_WORDS("offcpu", "off-CPU"),
};

/* A counter that is not listed goes by its own name, so that a new one cannot hide. Those without a noun lose no data,
 * or only what the shares of unnamed code and of incomplete stacks already tell. */
static const char *noun_of(const char *counter)
{
    static const char *const nouns[][2] = {
        {"process_events_lost", "process records"},
        {"processes_dropped", "processes or mappings"},
        {"threads_missed", "threads"},
        {"ruby_frames_unnamed", "names of Ruby frames"},
        {"python_frames_unnamed", "names of Python frames"},
        {"java_frames_unnamed", "names of Java frames"},
        {"php_frames_unnamed", "names of PHP frames"},
        {"javascript_frames_unnamed", "names of JavaScript frames"},
        {"dotnet_frames_unnamed", "names of .NET frames"},
        {"jit_frames_unnamed", "names of generated code"},
        {"memory_pressure", "spells of all stacks, for want of memory"},
        {"windows_dropped", "whole windows"},
        {"cpu_samples_dropped", "CPU samples of those windows"},
        {"files_unreadable", NULL},
        {"files_malformed", NULL},
        {"symbols_shed", NULL},
        {"unwind_evictions", NULL},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(nouns); i++)
        if (strcmp(nouns[i][0], counter) == 0)
            return nouns[i][1];
    return counter;
}

static void add_loss(struct losses *losses, struct loss loss)
{
    if (loss.count && loss.noun)
        losses->items[losses->count++] = loss;
}

struct losses losses_of(const struct recording *recording)
{
    struct losses losses = {0};
    for (int kind = 0; kind < PROFILE_COUNT; kind++) {
        const char *const *words = collector_words[kind];
        add_loss(&losses, (struct loss){words[0], words[1], recording->counters[kind].lost, PROFILE_BIT(kind)});
        add_loss(&losses, (struct loss){words[2], words[3], recording->counters[kind].overflow, PROFILE_BIT(kind)});
        /* Any other report has their values in the right place. */
        if (recording->is_cut_by_context)
            add_loss(&losses, (struct loss){words[4], words[5], recording->counters[kind].contexts_dropped, 0});
    }
#define ADD(name, help) \
    add_loss(&losses, (struct loss){"profiler." #name, noun_of(#name), recording->profiler_counters.name, 0});
    PROFILER_COUNTERS(ADD)
    return losses;
}

uint32_t losses_text(const struct recording *recording, unsigned profiles)
{
    struct losses losses = losses_of(recording);
    char text[LOSSES_MAX * 80] = "";
    for (size_t i = 0; i < losses.count; i++) {
        const struct loss *loss = &losses.items[i];
        if (!loss->profile || loss->profile & profiles)
            snprintf(text + strlen(text), sizeof(text) - strlen(text), "%s%s%" PRIu64 " %s", text[0] ? ", " : "",
                     !loss->profile && recording->counts_earlier_windows ? "up to " : "", loss->count, loss->noun);
    }
    return catalog_add_text(recording->catalog, text);
}
