#include "runtime/go/program_file.h"

#include <pthread.h>
#include <xxhash.h>

#include "base/text.h"
#include "elf/parser.h"

struct go_file {
    struct elf_file *file;
    uint64_t code_start;
    pthread_mutex_t mutex;
    struct parser_state state;
};

static void release_table(void *table)
{
    go_table_free(table);
}

static int keep_table(struct parser_job *job)
{
    struct error error = {0};
    if (!job->state->kept) {
        job->state->kept = go_table_open(job->files[0], &error);
        job->state->release = release_table;
    }
    return error.code;
}

static int serve_variables(struct parser_job *job)
{
    int code = keep_table(job);
    if (code)
        return code;
    struct go_variables variables = go_variables_find(job->files[0], job->state->kept);
    parser_put_value(job->reply, uint64_t, go_table_code(job->state->kept).address);
    parser_put(job->reply, &variables, sizeof(variables));
    return 0;
}

struct opening {
    uint64_t code_start;
    struct go_variables variables;
};

static bool accept_variables(struct cursor *reply, void *result)
{
    struct opening *opening = result;
    struct go_variables *variables = &opening->variables;
    opening->code_start = cursor_u64(reply);
    parser_take(reply, variables, sizeof(*variables));
    bool is_known = variables->release >= GO_OLDEST_RELEASE && variables->release <= GO_NEWEST_RELEASE;
    return (is_known || !variables->release) && variables->candidate_count <= GO_MAX_CANDIDATES &&
           parser_is_bool(&variables->has_own_c) && parser_is_bool(&variables->sets_labels);
}

PARSER_REQUEST(variables_request, .name = "Go's variables", .lane = PARSER_LANE_SEARCH,
               .deadline_ns = 3 * PARSER_USUAL_DEADLINE_NS, .max_reply_bytes = 4 * KIB, .serve = serve_variables,
               .accept = accept_variables);

struct go_file *go_file_open(struct elf_file *file, struct go_variables *variables)
{
    if (!go_table_is_likely(file)) {
        errno = ENOENT;
        return NULL;
    }
    struct go_file *go = malloc(sizeof(*go));
    if (!go)
        return NULL;
    *go = (struct go_file){.file = elf_file_hold(file), .mutex = PTHREAD_MUTEX_INITIALIZER};
    struct opening opening;
    if (parser_ask(&variables_request, &(struct parser_call){{file}, .result = &opening}) != 0) {
        int code = errno == ENOMEM ? ENOMEM : ENOTSUP;
        go_file_free(go);
        errno = code;
        return NULL;
    }
    go->code_start = opening.code_start;
    *variables = opening.variables;
    return go;
}

void go_file_free(struct go_file *file)
{
    if (!file)
        return;
    parser_state_clear(&file->state);
    elf_file_release(file->file);
    pthread_mutex_destroy(&file->mutex);
    free(file);
}

uint64_t go_file_code_start(const struct go_file *file)
{
    return file->code_start;
}

static bool is_in_sync(const char *function)
{
    return text_starts_with(function, "sync.") || text_starts_with(function, "internal/sync.");
}

static void describe_place(void *context, size_t index, const struct go_frame *frames, size_t count)
{
    struct go_place *place = (struct go_place *)context + index;
    uint64_t digest = 0;
    while (count--) {
        const char *function = frames[count].function;
        digest = XXH3_64bits_withSeed(function, strlen(function), digest + frames[count].line);
        if (count < ARRAY_LENGTH(place->digests))
            place->digests[count] = digest;
        if (!is_in_sync(function))
            place->sync_caller = XXH3_64bits(function, strlen(function));
        place->is_in_mutex = is_in_sync(function) && strstr(function, "Mutex).");
        place->is_in_runtime = text_starts_with(function, "runtime.");
    }
}

static int serve_places(struct parser_job *job)
{
    size_t count = cursor_left(&job->input) / sizeof(struct go_place);
    struct go_place *places = calloc(count + 1, sizeof(*places));
    uint64_t *addresses = calloc(count + 1, sizeof(*addresses));
    int code = places && addresses ? keep_table(job) : ENOMEM;
    if (!code) {
        parser_take(&job->input, places, count * sizeof(*places));
        for (size_t i = 0; i < count; i++)
            addresses[i] = places[i].address;
        go_table_describe(job->state->kept, addresses, count, describe_place, places);
        parser_put(job->reply, places, count * sizeof(*places));
    }
    free(addresses);
    free(places);
    return code;
}

struct place_list {
    struct go_place *places;
    size_t count;
};

static bool accept_places(struct cursor *reply, void *result)
{
    const struct place_list *list = result;
    for (size_t i = 0; i < list->count; i++) {
        struct go_place place;
        parser_take(reply, &place, sizeof(place));
        if (place.address != list->places[i].address || !parser_is_bool(&place.is_in_mutex) ||
            !parser_is_bool(&place.is_in_runtime))
            return false;
        list->places[i] = place;
    }
    return true;
}

PARSER_REQUEST(places_request, .name = "Go's function table", .lane = PARSER_LANE_RUNTIME,
               .deadline_ns = PARSER_USUAL_DEADLINE_NS, .max_reply_bytes = MIB, .serve = serve_places,
               .accept = accept_places);

void go_file_describe(struct go_file *file, struct go_place *places, size_t count)
{
    struct parser_call call = {
        {file->file}, places, count * sizeof(*places), &file->state, &(struct place_list){places, count}};
    pthread_mutex_lock(&file->mutex);
    int status = parser_ask(&places_request, &call);
    pthread_mutex_unlock(&file->mutex);
    for (size_t i = 0; status && i < count; i++)
        places[i] = (struct go_place){.address = places[i].address};
}
