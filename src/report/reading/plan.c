#include "report/reading/plan.h"

#include <dirent.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/text.h"
#include "report/reading/run_counters.h"

#define MAX_FOLDER_DEPTH 4
#define NAMED_OMISSIONS 3
/* A range that is meant to end with a window misses that by a little, and must not take the next one's live heap. */
#define SLIVER_NS ((int64_t)NS_PER_MS)
#define SLIVER_RATIO 1000

static const char *const omission_reasons[OMISSION_REASON_COUNT] = {
    [OMITTED_BY_NAME] = "not a file named like a profile; to read one, give its path",
    [OMITTED_BESIDE_BATCHES] = "beside batches, and perhaps a merge of them; to read one, give its path",
    [OMITTED_TOO_DEEP] = "more than four folders down; to read one, give its path",
};

void plan_clear(struct plan *plan)
{
    for (size_t i = 0; i < plan->inputs.count; i++)
        input_clear(&plan->inputs.items[i]);
    array_clear(&plan->inputs);
    array_clear(&plan->windows);
}

int plan_skip(struct plan *plan, const struct report_input *input, const struct error *failure)
{
    if (!input->is_optional || failure->code == ENOMEM)
        return -1;
    if (plan->skipped < PLAN_KEPT_FAILURES)
        plan->failures[plan->skipped] = *failure;
    plan->skipped++;
    return 0;
}

int plan_explain_failures(const struct plan *plan, struct error *error)
{
    if (plan->skipped == 1)
        return error_set(error, "%s", plan->failures[0].text);
    return error_set(error, "%s (and %zu more that cannot be read)", plan->failures[0].text, plan->skipped - 1);
}

static void omit(struct plan *plan, enum omission_reason reason, const char *path)
{
    struct omission *omission = &plan->omissions[reason];
    size_t length = strlen(omission->paths);
    if (omission->count++ < NAMED_OMISSIONS)
        snprintf(omission->paths + length, sizeof(omission->paths) - length, "%s%.*s", length ? ", " : "",
                 (int)sizeof(omission->paths), path);
}

/* False if nothing was left out for that reason. */
static bool describe_omission(const struct plan *plan, enum omission_reason reason, struct error *description)
{
    const struct omission *omission = &plan->omissions[reason];
    char more[40] = "";
    if (omission->count > NAMED_OMISSIONS)
        snprintf(more, sizeof(more), " and %zu more", omission->count - NAMED_OMISSIONS);
    error_set(description, "passed over %s%s: %s", omission->paths, more, omission_reasons[reason]);
    return omission->count;
}

void plan_warn(const struct plan *plan, struct log *log)
{
    for (size_t i = 0; i < MIN(plan->skipped, PLAN_KEPT_FAILURES); i++)
        log_warning(log, "skipped %s", plan->failures[i].text);
    if (plan->skipped > PLAN_KEPT_FAILURES)
        log_warning(log, "skipped %zu more that cannot be read", plan->skipped - PLAN_KEPT_FAILURES);
    struct error description;
    for (enum omission_reason reason = 0; reason < OMISSION_REASON_COUNT; reason++)
        if (describe_omission(plan, reason, &description))
            log_warning(log, "%s", description.text);
}

static int add_input(struct plan *plan, const char *path, struct report_input input, struct error *error)
{
    struct error failure;
    int result = 0;
    input.position = plan->inputs.count;
    plan->batch_count += input.is_batch;
    if (!(input.path = strdup(path)))
        return error_no_memory(error);
    if (input_probe(&input, &failure))
        result = plan_skip(plan, &input, &failure) ? error_set(error, "%s", failure.text) : 0;
    else if (array_push(&plan->inputs, input))
        return 0;
    else
        result = error_no_memory(error);
    input_clear(&input);
    return result;
}

int plan_add_batch(struct plan *plan, struct batch *batch, struct error *error)
{
    return add_input(plan, "batch", (struct report_input){.is_batch = true, .is_optional = true, .batch = batch},
                     error);
}

static bool is_folder(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

/* Shortens `length` if one of the endings is there, in either case. */
static bool take_ending(const char *name, size_t *length, const char *const *endings)
{
    for (; *endings; endings++) {
        size_t ending_length = strlen(*endings);
        if (*length >= ending_length && strncasecmp(name + *length - ending_length, *endings, ending_length) == 0) {
            *length -= ending_length;
            return true;
        }
    }
    return false;
}

static bool is_profile_name(const char *name)
{
    size_t length = strlen(name);
    take_ending(name, &length, (const char *const[]){".gz", ".zst", ".zstd", ".txt", NULL});
    return take_ending(name, &length, (const char *const[]){".pb", ".pprof", ".prof", ".folded", ".collapsed", NULL});
}

/* A batch that is still being written has a hidden name. */
static int is_of_interest(const struct dirent *entry)
{
    return entry->d_name[0] != '.' || is_profile_name(entry->d_name);
}

static int add_file(struct plan *plan, const char *path, bool is_beside_batches, struct error *error)
{
    const char *name = text_base_name(path);
    struct stat status;
    /* Nothing may ever write to a pipe. A dead link is left to fail as an input. */
    if (name[0] == '.' || !is_profile_name(name) || (stat(path, &status) == 0 && !S_ISREG(status.st_mode)))
        omit(plan, OMITTED_BY_NAME, path);
    else if (is_beside_batches)
        omit(plan, OMITTED_BESIDE_BATCHES, path);
    else
        return add_input(plan, path, (struct report_input){.is_optional = true}, error);
    return 0;
}

static size_t found_count(const struct plan *plan)
{
    return plan->inputs.count + plan->skipped;
}

static int add_folder(struct plan *plan, const char *folder, unsigned depth, struct error *error)
{
    static const struct report_input batch = {.is_batch = true, .is_optional = true};
    char path[PATH_MAX];
    snprintf(path, sizeof(path), "%s/batch.json", folder);
    if (access(path, F_OK) == 0)
        return add_input(plan, folder, batch, error);

    struct dirent **entries;
    int count = scandir(folder, &entries, is_of_interest, alphasort);
    if (count < 0) {
        struct error failure;
        error_set_errno(&failure, errno, "%s: cannot open", folder);
        return depth ? plan_skip(plan, &batch, &failure) : error_set(error, "%s", failure.text);
    }
    int result = 0;
    size_t batches_before = plan->batch_count;
    for (int i = 0; !result && i < count; i++) {
        snprintf(path, sizeof(path), "%s/%s", folder, entries[i]->d_name);
        if (is_folder(path) && depth == MAX_FOLDER_DEPTH)
            omit(plan, OMITTED_TOO_DEEP, path);
        else if (is_folder(path))
            result = add_folder(plan, path, depth + 1, error);
    }
    /* A file beside batches is most likely a merge of them, and would count them twice. */
    bool has_batches = plan->batch_count > batches_before;
    for (int i = 0; i < count; i++) {
        snprintf(path, sizeof(path), "%s/%s", folder, entries[i]->d_name);
        if (!result && !is_folder(path))
            result = add_file(plan, path, has_batches, error);
        free(entries[i]);
    }
    free(entries);
    return result;
}

int plan_add_path(struct plan *plan, const char *path, struct error *error)
{
    char folder[PATH_MAX];
    snprintf(folder, sizeof(folder), "%s", path);
    if (strcmp(text_base_name(path), "batch.json") == 0 && access(path, F_OK) == 0)
        snprintf(folder, sizeof(folder), "%.*s.", (int)(text_base_name(path) - path), path);
    else if (!is_folder(path))
        return add_input(plan, path, (struct report_input){0}, error);

    for (size_t length = strlen(folder); length > 1 && folder[length - 1] == '/';)
        folder[--length] = '\0';
    size_t found_before = found_count(plan);
    if (add_folder(plan, folder, 0, error))
        return -1;
    if (found_count(plan) > found_before)
        return 0;
    struct error omission;
    if (describe_omission(plan, OMITTED_BY_NAME, &omission) || describe_omission(plan, OMITTED_TOO_DEEP, &omission))
        return error_set(error, "%s: holds no batches or profiles; %s", path, omission.text);
    return error_set(error, "%s: holds no batches or profiles", path);
}

static int compare_inputs(const void *first, const void *second)
{
    const struct report_input *a = first, *b = second;
    if (!a->start_ns && !b->start_ns)
        return (a->position > b->position) - (a->position < b->position);
    return a->start_ns != b->start_ns ? (a->start_ns > b->start_ns ? 1 : -1) : strcmp(a->path, b->path);
}

/* A window without times cannot be cut, so it counts if half of it is in the range, or half of the range in it. */
static bool cut_to_range(struct report_input *input, struct time_range range)
{
    int64_t start_ns = MAX(input->start_ns, range.from_ns), end_ns = MIN(input->end_ns, range.to_ns);
    int64_t shorter_ns = MIN(input->end_ns - input->start_ns, range.to_ns - range.from_ns);
    if (!input->has_times)
        return end_ns - start_ns >= shorter_ns / 2;
    input->start_ns = start_ns;
    input->end_ns = end_ns;
    return end_ns - start_ns > MIN(SLIVER_NS, shorter_ns / SLIVER_RATIO);
}

static int keep_range(struct plan *plan, struct time_bound from, struct time_bound to, struct error *error)
{
    int64_t first_ns = plan->inputs.items[0].start_ns, last_ns = 0;
    if (!first_ns)
        return error_set(error, "%s: has no time, so --from and --to cannot apply", plan->inputs.items[0].path);
    for (size_t i = 0; i < plan->inputs.count; i++)
        last_ns = MAX(last_ns, plan->inputs.items[i].end_ns);
    struct time_range recording = {first_ns, last_ns}, range;
    if (time_range_resolve(from, to, recording, &range, error))
        return -1;
    size_t kept = 0;
    for (size_t i = 0; i < plan->inputs.count; i++) {
        if (cut_to_range(&plan->inputs.items[i], range))
            plan->inputs.items[kept++] = plan->inputs.items[i];
        else
            input_clear(&plan->inputs.items[i]);
    }
    plan->inputs.count = kept;
    if (!kept && range.from_ns == range.to_ns && range.from_ns >= first_ns && range.from_ns < last_ns)
        return error_set(error, "--from and --to are the same moment; give a range, such as 14:05:07.2 to 14:05:07.5");
    return kept ? 0 : time_range_explain_miss(recording, error);
}

static int compare_windows(const void *first, const void *second)
{
    const struct report_input *a = first, *b = second;
    return (a->window.from_ns > b->window.from_ns) - (a->window.from_ns < b->window.from_ns);
}

/* A copy in another folder counts too, but not another host's batch of the same seconds. */
static const struct report_input *find_input(const struct plan *plan, const struct report_input *input)
{
    const struct report_input *all = plan->inputs.items;
    const struct report_input *at = bsearch(input, all, plan->inputs.count, sizeof(*all), compare_windows);
    while (at && at > all && at[-1].window.from_ns == input->window.from_ns)
        at--;
    for (; at && at < all + plan->inputs.count && at->window.from_ns == input->window.from_ns; at++)
        if (at->window.to_ns == input->window.to_ns && at->run.host_hash == input->run.host_hash)
            return at;
    return NULL;
}

static bool add_rest(struct plan *plan, struct report_input input, int64_t start_ns, int64_t end_ns)
{
    if (!input.has_times || end_ns - start_ns <= SLIVER_NS)
        return true;
    input.start_ns = start_ns;
    input.end_ns = end_ns;
    if ((input.path = strdup(input.path)) && array_push(&plan->inputs, input))
        return true;
    free(input.path);
    return false;
}

/* What a range leaves of a window stays, on either side. */
static int leave_out(struct plan *plan, struct error *error)
{
    bool fits = true;
    for (size_t i = plan->inputs.count; i-- > 0;) {
        struct report_input input = plan->inputs.items[i];
        const struct report_input *selected = find_input(plan->left_out, &input);
        if (!selected)
            continue;
        plan->inputs.items[i] = plan->inputs.items[--plan->inputs.count];
        fits &= add_rest(plan, input, input.start_ns, selected->start_ns) &&
                add_rest(plan, input, selected->end_ns, input.end_ns);
        input_clear(&input);
    }
    qsort(plan->inputs.items, plan->inputs.count, sizeof(*plan->inputs.items), compare_inputs);
    if (!fits)
        return error_no_memory(error);
    return plan->inputs.count ? 0 : error_set(error, "the base has no window outside the range of --from and --to");
}

/* Nothing says that inputs without a time are of the same moment, so their live heaps must not add up. */
static bool belongs_to(const struct report_input *input, const struct plan_window *window)
{
    return input->start_ns &&
           (input->start_ns == window->start_ns || (input->start_ns + input->end_ns) / 2 < window->end_ns);
}

int plan_arrange(struct plan *plan, struct time_bound from, struct time_bound to, struct error *error)
{
    if (!plan->inputs.count)
        return plan->skipped ? plan_explain_failures(plan, error) : error_set(error, "nothing to read");
    qsort(plan->inputs.items, plan->inputs.count, sizeof(*plan->inputs.items), compare_inputs);
    if (!run_counters_subtract(plan->inputs.items, plan->inputs.count))
        return error_no_memory(error);
    if ((from.kind || to.kind) && keep_range(plan, from, to, error))
        return -1;
    if (plan->left_out && leave_out(plan, error))
        return -1;
    for (size_t i = 0; i < plan->inputs.count; i++) {
        const struct report_input *input = &plan->inputs.items[i];
        if (i && belongs_to(input, &plan->windows.items[plan->windows.count - 1]))
            plan->windows.items[plan->windows.count - 1].input_count++;
        else if (!array_push(&plan->windows, (struct plan_window){input->start_ns, input->end_ns, i, 1}))
            return error_no_memory(error);
    }
    return 0;
}
