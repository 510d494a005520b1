/* sys.modules["threading"]._active has each running Thread, whose attributes _native_id and _name are the pair. */
#include "runtime/python/thread_names.h"

#include <string.h>

#include "base/text.h"
#include "runtime/python/asyncio_objects.h"
#include "runtime/python/objects.h"

#define MAX_THREADS 16384
#define MAX_STRING_READS 8

/* A program that has told the kernel a name means that one, more than one that Python made up. */
static bool is_worse(const struct thread_naming *naming, const struct named_thread *thread)
{
    return (text_starts_with(thread->name, "Thread-") || text_starts_with(thread->name, "ThreadPoolExecutor-") ||
            text_starts_with(thread->name, "Dummy-")) &&
           !text_starts_with(thread->kernel_name, naming->comm) && !text_starts_with(thread->name, thread->kernel_name);
}

static void name_thread(struct asyncio_reader *reader, uint64_t object, struct thread_naming *naming)
{
    struct named_thread *thread =
        thread_naming_find(naming, asyncio_integer(reader, asyncio_attribute(reader, object, "_native_id")));
    if (!thread || thread->name[0])
        return;
    uint64_t name = asyncio_attribute(reader, object, "_name");
    struct python_reader strings = {
        .access = naming->memory->access, .settings = reader->settings, .reads_left = MAX_STRING_READS};
    if (!memory_cache_view(naming->memory, name) ||
        !python_reader_string(&strings, name, thread->name, sizeof(thread->name)) || is_worse(naming, thread))
        thread->name[0] = '\0';
}

void python_name_threads(const struct python_settings *settings, struct thread_naming *naming)
{
    struct hash_table types = HASH_TABLE_OF(struct known_type, address), slots = HASH_TABLE_OF(struct known_slot, key);
    struct asyncio_reader reader = {.pages = naming->memory,
                                    .lasting = naming->memory,
                                    .settings = settings,
                                    .layout = asyncio_layout_of(settings->minor, settings->layout.object_extra)
                                                  ?: &(struct asyncio_layout){0},
                                    .types = &types,
                                    .slots = &slots};
    uint64_t *threads = calloc(MAX_THREADS, sizeof(*threads));
    uint64_t interpreter = asyncio_word(&reader, settings->runtime + settings->layout.runtime_interpreters);
    for (size_t left = 64; threads && interpreter && left--;
         interpreter = asyncio_word(&reader, interpreter + settings->layout.interpreter_next)) {
        uint64_t modules = asyncio_word(&reader, interpreter + settings->layout.interpreter_modules);
        uint64_t globals =
            asyncio_member(&reader, asyncio_dict_get(&reader, modules, "threading"), PYTHON_FIRST_MEMBER);
        size_t count =
            asyncio_dict_values(&reader, asyncio_dict_get(&reader, globals, "_active"), threads, MAX_THREADS);
        for (size_t i = 0; i < count; i++)
            name_thread(&reader, threads[i], naming);
    }
    free(threads);
    hash_table_clear(&slots);
    hash_table_clear(&types);
}
