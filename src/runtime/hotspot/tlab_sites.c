#include "runtime/hotspot/tlab_sites.h"

#include "base/macros.h"
#include "runtime/hotspot/vm_flags.h"

#define ALLOC PROFILE_BIT(PROFILE_ALLOC)

static const struct coverage_gap stripped = {
    ALLOC, COVERAGE_NONE, "the Java heap, since its libjvm.so is stripped of the symbols of the allocation path",
    "Use a JVM whose libjvm.so has its symbol table, such as Temurin's or Debian's"};
static const struct coverage_gap without_tlabs = {
    ALLOC, COVERAGE_NONE, "the Java heap, since with -XX:-UseTLAB a probe would slow every allocation",
    "Start it without that option"};
static const struct coverage_gap unknown_layout = {
    ALLOC, COVERAGE_NONE, "the Java heap, since this JVM does not describe its threads' allocation buffers",
    "Use Flight Recorder for it: jcmd PID JFR.start settings=profile"};

static uint64_t find_either(const struct elf_file *file, const char *name, const char *older_name)
{
    struct elf_range symbol;
    return elf_file_find_symbol(file, name, &symbol) || elf_file_find_symbol(file, older_name, &symbol) ? symbol.address
                                                                                                        : 0;
}

struct heap_sites tlab_sites_find(const struct elf_file *file)
{
    struct heap_sites sites = {.refusal = &stripped};
    sites.addresses[HEAP_SITE_NEW_TLAB] =
        find_either(file, "_ZN11AllocTracer27send_allocation_in_new_tlabEP5KlassPP12HeapWordImplmmP10JavaThread",
                    "_ZN11AllocTracer27send_allocation_in_new_tlabEP5KlassP8HeapWordmmP6Thread");
    if (!sites.addresses[HEAP_SITE_NEW_TLAB])
        return sites;
    sites.addresses[HEAP_SITE_OUTSIDE_TLAB] =
        find_either(file, "_ZN11AllocTracer28send_allocation_outside_tlabEP5KlassPP12HeapWordImplmP10JavaThread",
                    "_ZN11AllocTracer28send_allocation_outside_tlabEP5KlassP8HeapWordmP6Thread");
    sites.addresses[HEAP_SITE_THREAD_END] =
        find_either(file, "_ZN7Threads6removeEP10JavaThreadb", "_ZN7Threads6removeEP10JavaThread");
    sites.refusal = sites.addresses[HEAP_SITE_OUTSIDE_TLAB] ? NULL : &stripped;
    return sites;
}

static uint32_t find_offset(const struct vm_tables *tables, const char *type, const char *member, bool *missing)
{
    uint64_t offset = vm_tables_find(tables, type, member);
    *missing |= offset > UINT16_MAX;
    return (uint32_t)offset;
}

struct heap_probe tlab_sites_make_probe(const struct heap_sites *sites, const struct vm_tables *tables,
                                        const struct runtime_candidate *candidate)
{
    struct vm_flag uses_tlabs = {"UseTLAB", 1, false};
    bool missing = !vm_flags_read(tables, candidate->program->access, &uses_tlabs, 1);
    uint32_t tlab = find_offset(tables, "Thread", "_tlab", &missing);
    struct tlab_layout layout = {
        .tlab = tlab,
        .allocated_bytes = find_offset(tables, "Thread", "_allocated_bytes", &missing) - tlab,
        .tlab_start = find_offset(tables, "ThreadLocalAllocBuffer", "_start", &missing),
        .tlab_top = find_offset(tables, "ThreadLocalAllocBuffer", "_top", &missing),
        .tlab_end = find_offset(tables, "ThreadLocalAllocBuffer", "_end", &missing),
        .class_name = find_offset(tables, "Klass", "_name", &missing),
        .symbol_length = find_offset(tables, "Symbol", "_length", &missing),
        .symbol_text = find_offset(tables, "Symbol", "_body", &missing),
    };
    missing |= MAX(layout.allocated_bytes, layout.tlab_end) >= TLAB_WORDS * sizeof(uint64_t);
    const struct coverage_gap *refusal = sites->refusal      ? sites->refusal
                                         : missing           ? &unknown_layout
                                         : !uses_tlabs.value ? &without_tlabs
                                                             : NULL;
    heap_probe_refuse(candidate->program, ALLOC_SOURCE_JAVA, refusal);
    return refusal ? (struct heap_probe){0}
                   : (struct heap_probe){ALLOC_SOURCE_JAVA, candidate->mapping->start, *sites, layout};
}
