#include "runtime/hotspot/heap_layout.h"

#include <stdio.h>

#include "base/arch/arch.h"

struct finder {
    const struct vm_tables *tables;
    bool missing;
};

/* `renamed` is what other releases call the member, or NULL. */
static uint64_t find(struct finder *finder, const char *type, const char *member, const char *renamed)
{
    uint64_t value = vm_tables_find(finder->tables, type, member);
    if (value == VM_TABLES_MISSING && renamed)
        value = vm_tables_find(finder->tables, type, renamed);
    finder->missing |= value == VM_TABLES_MISSING;
    return value;
}

static uint32_t offset(struct finder *finder, const char *type, const char *member)
{
    return (uint32_t)find(finder, type, member, NULL);
}

/* The types of the two differ only in their first letter. */
static uint64_t find_zgc(struct finder *finder, char letter, const char *type, const char *member)
{
    char name[64];
    snprintf(name, sizeof(name), "%c%s", letter, type);
    return find(finder, name, member, NULL);
}

static struct hotspot_zgc_layout read_zgc(const struct vm_tables *tables, char letter)
{
    struct finder finder = {tables, false};
    bool is_old = letter == 'X';
    struct hotspot_zgc_layout layout = {
        .globals = find_zgc(&finder, letter, "GlobalsForVMStructs", "_instance_p"),
        .offset_mask = (uint32_t)find_zgc(&finder, letter, "GlobalsForVMStructs",
                                          is_old ? "_XAddressOffsetMask" : "_ZAddressOffsetMask"),
        .good_mask = (uint32_t)find_zgc(&finder, letter, "GlobalsForVMStructs",
                                        is_old ? "_XAddressGoodMask" : "_ZPointerLoadGoodMask"),
        .table = (uint32_t)(find_zgc(&finder, letter, "CollectedHeap", "_heap") +
                            find_zgc(&finder, letter, "Heap", is_old ? "_forwarding_table" : "_page_table")),
        .heap_end = (uint32_t)find_zgc(&finder, letter, "CollectedHeap", NULL),
        .forwarding_bytes = (uint32_t)find_zgc(&finder, letter, "Forwarding", NULL),
        .forwarding_start = (uint32_t)(find_zgc(&finder, letter, "Forwarding", "_virtual") +
                                       find_zgc(&finder, letter, "VirtualMemory", "_start")),
        .forwarding_shift = (uint32_t)find_zgc(&finder, letter, "Forwarding", "_object_alignment_shift"),
        .forwarding_length = (uint32_t)find_zgc(&finder, letter, "Forwarding", "_entries"),
    };
    return finder.missing ? (struct hotspot_zgc_layout){0} : layout;
}

void hotspot_heap_layout_read(const struct vm_tables *tables, struct hotspot_heap_layout *layout)
{
    struct finder finder = {tables, false};
    *layout = (struct hotspot_heap_layout){
        .flags = find(&finder, "JVMFlag", "flags", NULL),
        .flag_count = find(&finder, "JVMFlag", "numFlags", NULL),
        .heap = find(&finder, "Universe", "_collectedHeap", NULL),
        .thread_list = find(&finder, "ThreadsSMRSupport", "_java_thread_list", NULL),
        .thread_class = find(&finder, "vmClasses", "_klasses[static_cast<int>(vmClassID::Thread_klass_knum)]", NULL),
        .reference_base = find(&finder, "CompressedOops", "_base", "_narrow_oop._base"),
        .reference_shift = find(&finder, "CompressedOops", "_shift", "_narrow_oop._shift"),
        .class_base = find(&finder, "CompressedKlassPointers", "_base", "_narrow_klass._base"),
        .class_shift = find(&finder, "CompressedKlassPointers", "_shift", "_narrow_klass._shift"),
        .flag_bytes = offset(&finder, "JVMFlag", NULL),
        .flag_name = offset(&finder, "JVMFlag", "_name"),
        .flag_value = offset(&finder, "JVMFlag", "_addr"),
        .heap_bounds = offset(&finder, "CollectedHeap", "_reserved"),
        .heap_is_collecting = (uint32_t)find(&finder, "CollectedHeap", "_is_stw_gc_active", "_is_gc_active"),
        .heap_collections = offset(&finder, "CollectedHeap", "_total_collections"),
        .thread_count = offset(&finder, "ThreadsList", "_length"),
        .threads = offset(&finder, "ThreadsList", "_threads"),
        .thread_object = offset(&finder, "JavaThread", "_threadObj"),
        .class_name = offset(&finder, "Klass", "_name"),
        .class_shape = offset(&finder, "Klass", "_layout_helper"),
        .class_super = offset(&finder, "Klass", "_super"),
        .class_mirror = offset(&finder, "Klass", "_java_mirror"),
        .class_loader = offset(&finder, "Klass", "_class_loader_data"),
        .class_next = offset(&finder, "Klass", "_next_link"),
        .class_fields = offset(&finder, "InstanceKlass", "_fieldinfo_stream"),
        .class_pool = offset(&finder, "InstanceKlass", "_constants"),
        .loader_classes = offset(&finder, "ClassLoaderData", "_klasses"),
        .pool_bytes = offset(&finder, "ConstantPool", NULL),
        .symbol_length = offset(&finder, "Symbol", "_length"),
        .symbol_text = offset(&finder, "Symbol", "_body"),
        .zgc = read_zgc(tables, 'Z'),
        .old_zgc = read_zgc(tables, 'X'),
    };
#ifdef ARCH_ARM64
    /* Its references are coloured otherwise there. */
    layout->zgc = (struct hotspot_zgc_layout){0};
#endif
    layout->is_known = !finder.missing;
    uint64_t native = vm_tables_find(tables, "JavaThread", "_osthread");
    layout->thread_native = native != VM_TABLES_MISSING ? (uint32_t)native : offset(&finder, "Thread", "_osthread");
    layout->native_id = offset(&finder, "OSThread", "_thread_id");
}
