/*
 * How calls are routed
 *
 *   symbols       The allocator's own dynamic symbols get the sampler's addresses. So whatever the loader binds from
 *                 then on comes here: a lazy call, a dlsym, and every library that is loaded later, even in its
 *                 constructors. dlopen needs no hook, which would change whose search path it uses.
 *   relocations   Each word that the loader has already bound, and that still holds the allocator's address, is
 *                 swapped.
 *
 * No code is changed. Each store is one aligned word, and old and new both lead to the same allocator, so the other
 * threads run on. Nothing is sampled until all are routed, so that no release is missed.
 */
#include "shim/injected/routing.h"

#include <linux/futex.h>
#include <sys/mman.h>

#include "shim/injected/loader_hold.h"
#include "shim/injected/system_call.h"
#include "shim/next_allocator.h"
#include "shim/sampler.h"

#define PAGE_BYTES 4096
/* About 2 ms. A change of protection costs as much as many relocations. */
#define RELOCATIONS_IN_A_STOP 40000
#define RELOCATIONS_PER_PROTECTION 400

#define DECLARE_HOOK(name, ...) extern void hook_##name(void) __asm__(#name);
ENTRY_POINTS(DECLARE_HOOK)

#define HOOK_ROW(name, ...) {#name, hook_##name},
static const struct {
    const char *name;
    any_function function;
} hooks[] = {ENTRY_POINTS(HOOK_ROW)};

struct next_allocator next_allocator;

static const struct link_map *allocator;
static uint64_t lowest_function = UINT64_MAX, highest_function;
static bool has_routed_symbols;
static int64_t work_left;

/* Objects come and go between stops, so they are taken in the order of their addresses. */
static struct {
    uintptr_t object; /* its dynamic section */
    size_t relocation;
} cursor;

/* The kernel adds 0 atomically, or fails where a store would fault. */
static bool is_writable(const uint64_t *word)
{
    uint32_t nobody = 0;
    return system_call(SYS_futex, (uintptr_t)&nobody, FUTEX_WAKE_OP_PRIVATE, 0, 0, (uintptr_t)word,
                       FUTEX_OP(FUTEX_OP_ADD, 0, FUTEX_OP_CMP_EQ, 0)) >= 0;
}

/* `protection` is the page's, unless that is writable. False if it cannot be made so. */
static bool swap_word(uint64_t *word, uint64_t old, uint64_t new, uint64_t protection)
{
    uintptr_t page = (uintptr_t)word / PAGE_BYTES * PAGE_BYTES;
    bool is_protected = !is_writable(word);
    if (is_protected && system_call(SYS_mprotect, page, PAGE_BYTES, protection | PROT_WRITE) < 0)
        return false;
    __atomic_compare_exchange_n(word, &old, new, false, __ATOMIC_RELEASE, __ATOMIC_RELAXED);
    if (is_protected)
        system_call(SYS_mprotect, page, PAGE_BYTES, protection);
    work_left -= RELOCATIONS_PER_PROTECTION;
    return true;
}

static bool is_allocator_code(const struct injection_request *request, uintptr_t address)
{
    for (int i = 0; i < INJECTION_MAX_ALLOCATORS; i++)
        if (address >= request->allocator_code[i].start && address < request->allocator_code[i].limit)
            return true;
    return false;
}

/* Only what the object that has malloc defines: a C++ runtime's operators call that anyway, and may be unloaded. A
 * symbol that leads out of its object is another sampler's work. */
static bool find_allocator(const struct injection_request *request)
{
    const struct link_map *first = loaded_objects_first();
    allocator = loaded_objects_find(first, "malloc");
    if (!allocator || allocator == first)
        return false;
    for (int entry = 0; entry < ENTRY_POINT_COUNT; entry++) {
        any_function function = loaded_object_function(allocator, hooks[entry].name);
        if (!is_allocator_code(request, (uintptr_t)function))
            continue;
        next_allocator.functions[entry] = function;
        lowest_function = (uintptr_t)function < lowest_function ? (uintptr_t)function : lowest_function;
        highest_function = (uintptr_t)function > highest_function ? (uintptr_t)function : highest_function;
    }
    next_allocator.header_bytes = loaded_object_symbol(allocator, "gnu_get_libc_version") ? sizeof(size_t) : 0;
    next_allocator.found = next_allocator.functions[ENTRY_malloc] && next_allocator.functions[ENTRY_free] &&
                           next_allocator.functions[ENTRY_realloc];
    return next_allocator.found;
}

#define FORM_ROW(name, form) [ENTRY_##name] = (form) | IS_NEW,

/* An operator new calls its form that cannot throw, too. */
static bool is_routable(enum entry_point entry)
{
    enum {
        IS_NEW = 0x80
    };
    static const uint8_t forms[ENTRY_POINT_COUNT] = {NEW_OPERATORS(FORM_ROW)};
    return next_allocator.functions[entry] &&
           (!forms[entry] || next_allocator.functions[next_allocator_nothrow(entry, forms[entry] & NEW_NOTHROW)]);
}

static bool route_symbols(const struct injection_request *request)
{
    for (int entry = 0; entry < ENTRY_POINT_COUNT; entry++) {
        Elf64_Sym *symbol = is_routable(entry) ? loaded_object_symbol(allocator, hooks[entry].name) : NULL;
        if (symbol && !swap_word(&symbol->st_value, (uintptr_t)next_allocator.functions[entry] - allocator->l_addr,
                                 (uintptr_t)hooks[entry].function - allocator->l_addr,
                                 is_allocator_code(request, (uintptr_t)symbol) ? PROT_READ | PROT_EXEC : PROT_READ))
            return false;
    }
    return true;
}

static void route_relocation(const struct link_map *object, const struct symbol_table *table,
                             const Elf64_Rela *relocation)
{
    uint32_t type = ELF64_R_TYPE(relocation->r_info);
    uint64_t *word = (uint64_t *)(object->l_addr + relocation->r_offset);
    bool is_address =
        type == R_X86_64_JUMP_SLOT || type == R_X86_64_GLOB_DAT || (type == R_X86_64_64 && !table->relocates_code);
    uint64_t bound = is_address && (uintptr_t)word % sizeof(*word) == 0 ? __atomic_load_n(word, __ATOMIC_RELAXED) : 0;
    if (bound < lowest_function || bound > highest_function)
        return;
    const char *name = table->names + table->symbols[ELF64_R_SYM(relocation->r_info)].st_name;
    for (int entry = 0; entry < ENTRY_POINT_COUNT; entry++) {
        if (bound == (uintptr_t)next_allocator.functions[entry] && is_routable(entry) &&
            same_text(name, hooks[entry].name) && !swap_word(word, bound, (uintptr_t)hooks[entry].function, PROT_READ))
            sampler_reach.unrouted_calls++;
    }
}

/* False if the stop's time is up first. */
static bool route_object(const struct link_map *object)
{
    struct symbol_table table = loaded_object_table(object);
    size_t index = cursor.object == (uintptr_t)object->l_ld ? cursor.relocation : 0;
    if (index < table.relative_count && table.relative_count <= table.reference_count)
        index = table.relative_count;
    for (; index < table.reference_count + table.call_count && work_left > 0; index++, work_left--)
        route_relocation(object, &table,
                         index < table.reference_count ? &table.references[index]
                                                       : &table.calls[index - table.reference_count]);
    bool is_done = index >= table.reference_count + table.call_count;
    cursor.object = (uintptr_t)object->l_ld + is_done;
    cursor.relocation = is_done ? 0 : index;
    return is_done;
}

static const struct link_map *object_at_cursor(void)
{
    const struct link_map *best = NULL;
    for (const struct link_map *object = loaded_objects_first(); object; object = loaded_objects_next(object)) {
        if (object->l_ld && (uintptr_t)object->l_ld >= cursor.object && (!best || object->l_ld < best->l_ld))
            best = object;
        work_left--;
    }
    return best;
}

enum injection_outcome routing_advance(const struct injection_request *request)
{
    if (live_table_state.status != ALLOC_MARKER_STARTING)
        return INJECTION_ROUTED;
    work_left = RELOCATIONS_IN_A_STOP;
    if (!next_allocator.found && !find_allocator(request))
        return INJECTION_NO_ALLOCATOR;
    if (!has_routed_symbols && !route_symbols(request))
        return INJECTION_PROTECTED;
    has_routed_symbols = true;
    if (!loader_hold_catch_up())
        return INJECTION_LOADER_BUSY;
    for (const struct link_map *object; (object = object_at_cursor());)
        if (!route_object(object))
            return INJECTION_UNFINISHED;
    sampler_start(request->interval_bytes, request->seed);
    return INJECTION_ROUTED;
}
