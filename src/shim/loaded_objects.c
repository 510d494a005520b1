#include "shim/loaded_objects.h"

#include <sys/auxv.h>

#include "model/alloc_marker.h"
#include "shim/shim.h"

#define VERSION_HIDDEN 0x8000

struct symbol_table loaded_object_table(const struct link_map *object)
{
    struct symbol_table table = {0};
    for (const Elf64_Dyn *entry = object->l_ld; entry && entry->d_tag != DT_NULL; entry++) {
        /* glibc relocates these in place where it can; musl never does. */
        Elf64_Addr value = entry->d_un.d_ptr;
        void *address = (void *)(value < object->l_addr ? value + object->l_addr : value);
        if (entry->d_tag == DT_SYMTAB)
            table.symbols = address;
        else if (entry->d_tag == DT_STRTAB)
            table.names = address;
        else if (entry->d_tag == DT_VERSYM)
            table.versions = address;
        else if (entry->d_tag == DT_GNU_HASH)
            table.gnu_hash = address;
        else if (entry->d_tag == DT_HASH)
            table.sysv_hash = address;
        else if (entry->d_tag == DT_JMPREL)
            table.calls = address;
        else if (entry->d_tag == DT_PLTRELSZ)
            table.call_count = value / sizeof(Elf64_Rela);
        else if (entry->d_tag == DT_RELA)
            table.references = address;
        else if (entry->d_tag == DT_RELASZ)
            table.reference_count = value / sizeof(Elf64_Rela);
        else if (entry->d_tag == DT_RELACOUNT)
            table.relative_count = value;
        else if (entry->d_tag == DT_TEXTREL || (entry->d_tag == DT_FLAGS && value & DF_TEXTREL))
            table.relocates_code = true;
    }
    if (!table.symbols || !table.names)
        return (struct symbol_table){0};
    if (!table.calls)
        table.call_count = 0;
    if (!table.references)
        table.reference_count = 0;
    return table;
}

/* Keeps the symbol at `index` in `best` if it defines `name`. The default version wins over the others. */
static void consider(const struct symbol_table *table, uint32_t index, const char *name, Elf64_Sym **best)
{
    Elf64_Sym *symbol = &table->symbols[index];
    if (symbol->st_shndx == SHN_UNDEF || !symbol->st_value || ELF64_ST_BIND(symbol->st_info) == STB_LOCAL ||
        !same_text(table->names + symbol->st_name, name))
        return;
    if (!*best || !table->versions || !(table->versions[index] & VERSION_HIDDEN))
        *best = symbol;
}

static Elf64_Sym *search_gnu_hash(const struct symbol_table *table, const char *name)
{
    uint32_t hash = 5381;
    for (const char *next = name; *next; next++)
        hash = hash * 33 + (uint8_t)*next;
    uint32_t bucket_count = table->gnu_hash[0], first_hashed = table->gnu_hash[1], bloom_words = table->gnu_hash[2];
    const uint32_t *buckets = table->gnu_hash + 4 + 2 * bloom_words;
    const uint32_t *chain = buckets + bucket_count;
    Elf64_Sym *best = NULL;
    for (uint32_t index = buckets[hash % bucket_count]; index; index++) {
        if ((chain[index - first_hashed] | 1) == (hash | 1))
            consider(table, index, name, &best);
        if (chain[index - first_hashed] & 1)
            break;
    }
    return best;
}

static Elf64_Sym *search_sysv_hash(const struct symbol_table *table, const char *name)
{
    uint32_t hash = 0;
    for (const char *next = name; *next; next++) {
        hash = (hash << 4) + (uint8_t)*next;
        hash = (hash ^ (hash >> 24 & 0xf0)) & 0x0fffffff;
    }
    uint32_t bucket_count = table->sysv_hash[0];
    const uint32_t *buckets = table->sysv_hash + 2;
    const uint32_t *chain = buckets + bucket_count;
    Elf64_Sym *best = NULL;
    for (uint32_t index = buckets[hash % bucket_count]; index; index = chain[index])
        consider(table, index, name, &best);
    return best;
}

Elf64_Sym *loaded_object_symbol(const struct link_map *object, const char *name)
{
    struct symbol_table table = loaded_object_table(object);
    if (table.gnu_hash && table.gnu_hash[0])
        return search_gnu_hash(&table, name);
    return table.sysv_hash && table.sysv_hash[0] ? search_sysv_hash(&table, name) : NULL;
}

#ifndef SHIM_INJECTED
/* Where glibc and musl keep the list for debuggers. */
extern struct r_debug glibc_debug __asm__("_r_debug") __attribute__((weak));
extern struct r_debug *musl_debug __asm__("_dl_debug_addr") __attribute__((weak));

const struct link_map *loaded_objects_first(void)
{
    const struct r_debug *debug = &musl_debug ? musl_debug : &glibc_debug;
    return debug ? debug->r_map : NULL;
}

const struct link_map *loaded_objects_next(const struct link_map *object)
{
    return object->l_next;
}
#endif

const struct link_map *loaded_objects_self(void)
{
    const struct link_map *object = loaded_objects_first();
    while (object && object->l_ld != _DYNAMIC)
        object = object->l_next;
    return object;
}

const struct link_map *loaded_objects_find(const struct link_map *start, const char *name)
{
    while (start && (!loaded_object_symbol(start, name) || loaded_object_symbol(start, ALLOC_MARKER_FUNCTION)))
        start = loaded_objects_next(start);
    return start;
}

any_function loaded_object_function(const struct link_map *object, const char *name)
{
    const Elf64_Sym *symbol = object ? loaded_object_symbol(object, name) : NULL;
    if (!symbol)
        return NULL;
    uintptr_t address = object->l_addr + symbol->st_value;
    if (ELF64_ST_TYPE(symbol->st_info) != STT_GNU_IFUNC)
        return (any_function)address;
#ifdef SHIM_INJECTED
    return NULL;
#else
    return ((any_function(*)(unsigned long))address)(getauxval(AT_HWCAP));
#endif
}

bool loaded_objects_call(const char *name)
{
    for (const struct link_map *object = loaded_objects_first(); object; object = object->l_next) {
        struct symbol_table table = loaded_object_table(object);
        for (size_t i = 0; i < table.call_count; i++) {
            const Elf64_Sym *symbol = &table.symbols[ELF64_R_SYM(table.calls[i].r_info)];
            if (symbol->st_shndx == SHN_UNDEF && same_text(table.names + symbol->st_name, name))
                return true;
        }
    }
    return false;
}

void loaded_objects_withdraw(const char *name)
{
    const struct link_map *self = loaded_objects_self();
    Elf64_Sym *symbol = self ? loaded_object_symbol(self, name) : NULL;
    /* Loaders pass over a function whose value is 0. writable_symbols.ld makes this store possible. */
    if (symbol)
        symbol->st_value = 0;
}
