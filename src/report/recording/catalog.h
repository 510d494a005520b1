/* Everything that has a name in a report, stored once however many windows mention it. A recording and the base that
 * it is compared with share one catalog, so their numbers agree. Running out of memory sets `failed` and gives entry
 * 0, which every table has. */
#pragma once

#include "base/hash_table.h"
#include "base/intern_table.h"
#include "model/attribute.h"
#include "model/frame_traits.h"
#include "model/wait.h"

#define CATALOG_MAX_TYPES 128
#define NO_TYPE UINT32_MAX
#define NO_WAIT WAIT_KIND_COUNT
#define NO_ID (-1)
#define FOLDED_ID (-2) /* stands for the small processes of one program, or the small threads of one pool */

/* Members of type uint32_t are numbers in the catalog; texts are 0 when empty. */
struct report_type {
    uint32_t name;
    uint32_t unit;
    bool is_gauge; /* a state at the window's end, never summed over windows */
    bool is_page_faults;
    bool is_task_wait;
    bool is_live_heap;
};

struct report_frame {
    struct report_frame_key {
        uint32_t name;
        uint32_t file;
        uint32_t line;
        uint32_t module;
        uint32_t is_inlined;
    } key;
    struct frame_traits traits;
};

struct report_stack {
    uint32_t owner;        /* the position, from the leaf, of the function that a summary names */
    bool has_own_function; /* and not a stand-in, or a runtime's own */
    bool has_code;         /* and not only a marker */
    bool waits_for_work;
    bool is_mid_work; /* in a pool's job, or deep in the user's code */
    bool is_lost;
    bool is_swapped;
    bool lacks_root;
};

struct report_process {
    struct report_process_key {
        int64_t pid; /* or NO_ID */
        uint32_t host;
        uint32_t comm;
    } key;
    uint32_t title;
    uint32_t last_heap_window; /* outside the base */
    uint32_t selected_in;      /* the last input in which a sample of it passed the filters */
    uint32_t faulted_in;       /* the last in which such a sample was of page faults */
};

struct report_thread {
    struct report_thread_key {
        int64_t tid; /* or NO_ID */
        uint32_t process;
        uint32_t in_base;
        uint64_t group; /* without a tid, its name: goroutines are not the exited threads */
    } key;
    uint32_t name;
    uint32_t selected_in; /* as for a process */
    /* Before any filter, since these decide whether the thread is idle. */
    uint32_t last_window_run; /* its index + 1 */
    double cpu_samples;
    double running_ns;
    double wait_ns[WAIT_KIND_COUNT];
    double switches[WAIT_KIND_COUNT];
    double dormant_ns; /* in windows through which it slept */
    double idle_ns;    /* labelled so */
    double parked_ns;  /* the part of that in which it watched no descriptor */
    bool awaits_peer;
    /* Set once all windows are read. */
    bool is_always_idle;
    bool is_mostly_dormant;
    bool is_mostly_idle;
    bool rests;
};

/* The labels of a sample that a report shows. */
struct report_context {
    uint32_t thread;
    uint32_t wait;                        /* an enum wait_kind, or NO_WAIT */
    uint32_t dormant;                     /* the thread slept through this window */
    uint32_t is_judged;                   /* its batch has `idle` on every wait for work */
    uint32_t attributes[ATTRIBUTE_COUNT]; /* the texts of those that are KEPT_BY_REPORT */
};

struct catalog {
    struct intern_table texts;
    struct report_type types[CATALOG_MAX_TYPES];
    uint32_t type_count;
    struct hash_table frames;
    struct hash_table frames_by_name;
    struct intern_table stack_frames;
    ARRAY_OF(struct report_stack) stacks;
    struct hash_table processes;
    struct hash_table threads;
    struct hash_table contexts;
    uint32_t input_number; /* of the input that is being read, from 1 */
    size_t room;           /* once processes and threads are this many, new ones are folded */
    bool has_folded;
    bool failed;
};

/* False when out of memory; clear it either way. */
bool catalog_init(struct catalog *catalog);
void catalog_clear(struct catalog *catalog);

/* Cleans the text. NULL is "". */
uint32_t catalog_add_text(struct catalog *catalog, const char *text);
uint32_t catalog_add_frame(struct catalog *catalog, const struct report_frame_key *key);
/* For stacks that come as bare names: takes the module from a profile's frame of that name, if there is one. */
uint32_t catalog_add_frame_named(struct catalog *catalog, const char *name);
/* The leaf first. An empty stack becomes one frame that says so. */
uint32_t catalog_add_stack(struct catalog *catalog, const uint32_t *frames, size_t depth);
/* The same for a stack whose callers are not worth their room: it keeps the function that a summary names. */
uint32_t catalog_add_folded_stack(struct catalog *catalog, const uint32_t *frames, size_t depth);
/* These two give the entry of FOLDED_ID where there is no room. `name` may be NULL. */
uint32_t catalog_add_process(struct catalog *catalog, const struct report_process_key *key);
uint32_t catalog_add_thread(struct catalog *catalog, struct report_thread_key key, const char *name);
/* The text that like threads share: "worker-*" for "worker-12". */
uint32_t catalog_add_pool_name(struct catalog *catalog, const char *thread_name);
uint32_t catalog_add_context(struct catalog *catalog, const struct report_context *context);

/* The position of the next function of the user's own above that one; 0 if there is none. It skips recursion, and
 * inlined functions, which tend to be helpers. */
size_t catalog_stack_caller(const struct catalog *catalog, uint32_t stack, size_t position);

/* All zeros for a name that no frame has. */
struct frame_traits catalog_traits_of_name(const struct catalog *catalog, const char *name, size_t length);

/* Whether another process has its name, so that only titles tell them apart, as with PostgreSQL's backends. */
bool catalog_has_namesake(const struct catalog *catalog, uint32_t process);

/* A name that this release does not know is "other". */
enum wait_kind catalog_wait_kind(const char *name);

/* NO_TYPE if no input had it. */
uint32_t catalog_find_type(const struct catalog *catalog, const char *name);

static inline const char *catalog_text(const struct catalog *catalog, uint32_t text)
{
    return intern_table_at(&catalog->texts, text);
}

static inline const struct report_frame *catalog_frame(const struct catalog *catalog, uint32_t frame)
{
    return hash_table_at(&catalog->frames, frame);
}

static inline const char *catalog_frame_name(const struct catalog *catalog, uint32_t frame)
{
    return catalog_text(catalog, catalog_frame(catalog, frame)->key.name);
}

static inline const uint32_t *catalog_stack_frames(const struct catalog *catalog, uint32_t stack)
{
    return intern_table_at(&catalog->stack_frames, stack);
}

static inline size_t catalog_stack_depth(const struct catalog *catalog, uint32_t stack)
{
    return intern_table_size(&catalog->stack_frames, stack) / sizeof(uint32_t);
}

static inline const struct report_frame *catalog_stack_owner(const struct catalog *catalog, uint32_t stack)
{
    return catalog_frame(catalog, catalog_stack_frames(catalog, stack)[catalog->stacks.items[stack].owner]);
}

static inline struct report_process *catalog_process(const struct catalog *catalog, uint32_t process)
{
    return hash_table_at(&catalog->processes, process);
}

static inline struct report_thread *catalog_thread(const struct catalog *catalog, uint32_t thread)
{
    return hash_table_at(&catalog->threads, thread);
}

static inline const struct report_context *catalog_context(const struct catalog *catalog, uint32_t context)
{
    return hash_table_at(&catalog->contexts, context);
}
