#include "runtime/v8/heap_sites.h"

#include <string.h>

static const struct coverage_gap stripped = {
    PROFILE_BIT(PROFILE_ALLOC), COVERAGE_NONE, "V8's heap, since this build lacks the symbols of its allocation path",
    "Use a build with its symbol table, or V8's own sampler: node --heap-prof"};
static const struct coverage_gap too_old = {PROFILE_BIT(PROFILE_ALLOC), COVERAGE_NONE,
                                            "V8's heap, since before Node 20 it does not report its large objects",
                                            "Use a later Node, or V8's own sampler: node --heap-prof"};

/* The kernel emulates a probed branch, but has to step through most else, which costs several times as much. The
 * function usually begins by testing for observers, and that leaves its arguments alone. */
static uint64_t skip_to_branch(const struct elf_file *file, uint64_t address)
{
    static const uint8_t test[] = {0x48, 0x8b, 0x07, 0x48, 0x39, 0x47, 0x08, 0x74}; /* mov, cmp and je's first byte */
    uint8_t code[sizeof(test)];
    bool is_usual = elf_file_machine(file) == EM_X86_64 &&
                    elf_file_read_address(file, address, code, sizeof(code)) == 0 &&
                    memcmp(code, test, sizeof(test)) == 0;
    return is_usual ? address + sizeof(test) - 1 : address;
}

struct heap_sites v8_heap_sites_find(const struct elf_file *file)
{
    struct heap_sites sites = {0};
    struct elf_range symbol;
    if (elf_file_find_export(file, "_ZN2v88internal8NewSpace12AddFreshPageEv", &symbol)) /* Node 20 has renamed it */
        sites.refusal = &too_old;
    else if (elf_file_find_symbol(file, "_ZN2v88internal17AllocationCounter26AdvanceAllocationObserversEm", &symbol))
        sites.addresses[HEAP_SITE_BYTES_USED] = skip_to_branch(file, symbol.address);
    else
        sites.refusal = &stripped;
    return sites;
}

struct heap_probe v8_heap_sites_make_probe(const struct heap_sites *sites, const struct runtime_candidate *candidate)
{
    heap_probe_refuse(candidate->program, ALLOC_SOURCE_V8, sites->refusal);
    return (struct heap_probe){ALLOC_SOURCE_V8, sites->refusal ? 0 : candidate->mapping->start, .sites = *sites};
}
