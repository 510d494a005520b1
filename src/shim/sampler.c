#include "shim/sampler.h"

#include <sys/auxv.h>
#include <unistd.h>

#include "shim/coarse_clock.h"
#include "shim/interval.h"
#include "shim/next_allocator.h"
#include "shim/pool_sums.h"
#include "shim/thinning.h"

typedef void (*fork_handler)(void);

/* glibc has only the first as a shared symbol, and musl only the second. */
extern int glibc_atfork(fork_handler prepare, fork_handler parent, fork_handler child,
                        void *owner) __asm__("__register_atfork") __attribute__((weak));
extern int musl_atfork(fork_handler prepare, fork_handler parent, fork_handler child) __asm__("pthread_atfork")
    __attribute__((weak));

extern int register_at_exit(void (*handler)(void *), void *argument, void *owner) __asm__("__cxa_atexit")
    __attribute__((weak));

/* In assembly so that no compiler option can put anything before the nop, which the kernel emulates when it is probed
 * instead of stepping through it. */
INTERNAL void call_marker(const struct alloc_marker_event *event);
__asm__(".pushsection .text\n"
        ".balign 16\n"
        ".globl " ALLOC_MARKER_FUNCTION "\n"
        ".type " ALLOC_MARKER_FUNCTION ", %function\n" ALLOC_MARKER_FUNCTION ":\n"
        "call_marker:\n"
        ".cfi_startproc\n"
        "nop\n"
        "ret\n"
        ".cfi_endproc\n"
        ".size " ALLOC_MARKER_FUNCTION ", . - call_marker\n"
        ".popsection\n");

__thread struct sampler_thread sampler_thread __attribute__((tls_model("initial-exec")));

static uint64_t process_seed;
static uint64_t threads_seeded;
static bool thins;
static bool has_thinned;

static void start_process(void)
{
    if (!next_allocator.found)
        next_allocator_find();
    /* The two halves are the stack canary and the pointer guard; their mixture gives neither away. */
    const uint8_t *kernel_random = (const uint8_t *)getauxval(AT_RANDOM);
    for (int i = 0; kernel_random && i < 16; i++)
        process_seed = poisson_scramble(process_seed + kernel_random[i] + 1);
    live_table_state.interval_bytes = interval_from_environment(__environ);
    /* Whoever lowers the interval asks for more samples, and knows what they cost. */
    thins = live_table_state.interval_bytes >= INTERVAL_DEFAULT_BYTES && coarse_clock_find();
    __atomic_store_n(&live_table_state.status, next_allocator.bypassed ? ALLOC_MARKER_BYPASSED : ALLOC_MARKER_ACTIVE,
                     __ATOMIC_RELEASE);
}

static uint64_t thread_random(void)
{
    if (!sampler_thread.random)
        sampler_thread.random =
            poisson_scramble(process_seed + __atomic_add_fetch(&threads_seeded, 1, __ATOMIC_RELAXED));
    return poisson_random(&sampler_thread.random);
}

static void set_countdown(uint64_t bytes)
{
    sampler_thread.granted = sampler_counted_bytes() + bytes;
    sampler_thread.countdown = bytes;
}

static void draw_countdown(void)
{
    set_countdown(next_allocator.bypassed ? UINT64_MAX : poisson_gap(live_table_state.interval_bytes, thread_random()));
}

/* So that the next child finds the generator in another state. */
static void before_fork(void)
{
    thread_random();
}

/* Otherwise parent and children would sample the same calls, and give their blocks the same ids. */
static void after_fork_in_child(void)
{
    process_seed = poisson_scramble(process_seed ^ thread_random());
    sampler_thread.random = 0;
    set_countdown(0);
}

static void announce(enum alloc_marker_action action, const struct alloc_marker_block *block)
{
    struct alloc_marker_event event = {.action = action, .sequence = ++sampler_thread.sequence, .block = *block};
    call_marker(&event);
}

static void announce_sum(uint32_t pool, uint64_t objects, uint64_t bytes)
{
    announce(ALLOC_MARKER_RELEASED, &(struct alloc_marker_block){.id = alloc_marker_pooled_id(pool, thread_random()),
                                                                 .size = objects,
                                                                 .weight_bytes = bytes});
}

static void on_process_exit(void *unused __attribute__((unused)))
{
    pool_sums_visit(announce_sum);
    /* Without any sum, empty pools would look like those of a process that was killed. */
    if (__atomic_load_n(&has_thinned, __ATOMIC_RELAXED))
        announce_sum(alloc_marker_make_pool(0, 1), 0, 0);
}

__attribute__((constructor)) static void on_load(void)
{
    if (live_table_state.status == ALLOC_MARKER_STARTING)
        start_process();
    if (glibc_atfork)
        glibc_atfork(before_fork, NULL, after_fork_in_child, NULL);
    else if (musl_atfork)
        musl_atfork(before_fork, NULL, after_fork_in_child);
    /* Registered this early, it runs after the program's own handlers and, with glibc, after all destructors. */
    if (thins && register_at_exit)
        register_at_exit(on_process_exit, NULL, NULL);
}

/* False while it is too early to read the setting. Other libraries allocate before this one's constructor runs. */
static bool start_thread(void)
{
    if (live_table_state.status == ALLOC_MARKER_STARTING) {
        if (!__environ)
            return false;
        start_process();
    }
    draw_countdown();
    return true;
}

static struct thinning_choice thin(struct alloc_marker_block *sample, const void *caller)
{
    struct thinning_choice choice = {.is_picked = true};
    unsigned block_class = 0;
    if (thins) {
        /* Behind a wrapper of malloc, the stack's depth and the size still tell most paths apart. Threads' stacks begin
         * at the same place in a page. */
        uint64_t site = ((uintptr_t)caller * 4096 + (uintptr_t)&choice % 4096) * 64 + __builtin_clzll(sample->size | 1);
        uint64_t now_ns = coarse_clock_ns();
        block_class = thinning_class(site, sample->weight_bytes, live_table_state.interval_bytes, now_ns);
        choice = thinning_choose(block_class, now_ns, thread_random());
    }
    if (choice.exponent) {
        sample->id = alloc_marker_pooled_id(alloc_marker_make_pool(block_class, choice.exponent), thread_random());
        sample->id |= choice.is_picked ? ALLOC_MARKER_PICKED_BIT : 0;
    }
    while (!sample->id || (!choice.exponent && alloc_marker_pool(sample->id)))
        sample->id = thread_random();
    return choice;
}

void sampler_count(void *block, size_t size, const void *caller)
{
    if (!block || (!sampler_thread.countdown && !start_thread()) || sampler_skip(size))
        return;
    sampler_thread.granted += size;
    draw_countdown();

    /* An entry for this address is stale: its block was freed by a call that does not pass through here. */
    sampler_release_if_sampled(block);

    struct alloc_marker_block sample = {
        .address = (uintptr_t)block,
        .size = size,
        .weight_bytes =
            poisson_weigher_weight(&sampler_thread.weigher, live_table_state.interval_bytes, size, thread_random()),
    };
    struct thinning_choice choice = thin(&sample, caller);
    bool is_tracked = live_table_add(&sample);
    if (!choice.is_picked)
        return;
    if (choice.exponent)
        __atomic_store_n(&has_thinned, true, __ATOMIC_RELAXED);
    sample.weight_bytes <<= choice.exponent;
    enum alloc_marker_action action = choice.exponent ? ALLOC_MARKER_PICKED : ALLOC_MARKER_ALLOCATED;
    announce(is_tracked ? action : ALLOC_MARKER_UNTRACKED, &sample);
}

static void release_slot(struct alloc_marker_block *slot)
{
    struct alloc_marker_block sample = *slot;
    live_table_vacate(slot);
    if (!alloc_marker_is_silent(sample.id))
        announce(ALLOC_MARKER_RELEASED, &sample);
}

void sampler_release(void *block)
{
    struct alloc_marker_block *slot = live_table_detach((uintptr_t)block);
    if (slot)
        release_slot(slot);
}

void sampler_resize_end(struct alloc_marker_block *slot, bool released)
{
    if (slot && (released || !live_table_reattach(slot)))
        release_slot(slot);
}
