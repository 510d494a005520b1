/* Unwind rules against libdw's reading of the same data, and against binutils' reading of the same code. */
#include <dlfcn.h>
#include <dwarf.h>
#include <elfutils/libdw.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include "base/arch/arch.h"
#include "base/arch/x86_instruction.h"
#include "base/budget.h"
#include "base/clock.h"
#include "base/text.h"
#include "support/test.h"
#include "unwind/infer.h"
#include "unwind/rule_cache.h"

static const char *libc_path(void)
{
    Dl_info info;
    assert_true(dladdr(dlsym(RTLD_DEFAULT, "gnu_get_libc_version"), &info));
    return info.dli_fname;
}

static struct elf_file *open_libc(struct elf_range *text)
{
    struct elf_file *file = elf_file_open(open(libc_path(), O_RDONLY | O_CLOEXEC), NULL);
    assert_non_null(file);
    assert_true(elf_file_section(file, ".text", text));
    return file;
}

/* False unless libdw finds the register saved at a plain offset from the CFA. */
static bool saved_slot(Dwarf_Frame *frame, int number, int64_t *slot)
{
    Dwarf_Op storage[3], *operations;
    size_t count;
    if (dwarf_frame_register(frame, number, storage, &operations, &count) != 0 || count != 2 ||
        operations[0].atom != DW_OP_call_frame_cfa || operations[1].atom != DW_OP_plus_uconst)
        return false;
    *slot = (int64_t)operations[1].number / 8;
    return true;
}

static bool agrees_with_libdw(Dwarf_CFI *cfi, uint64_t address, struct unwind_rule rule)
{
    Dwarf_Frame *frame;
    if (dwarf_cfi_addrframe(cfi, address, &frame) != 0)
        return false;
    bool is_signal;
    int return_register = dwarf_frame_info(frame, NULL, NULL, &is_signal);
    Dwarf_Op *operations;
    size_t count;
    int64_t slot;
    bool comparable = !is_signal && dwarf_frame_cfa(frame, &operations, &count) == 0 && count == 1 &&
                      operations[0].atom == DW_OP_bregx && saved_slot(frame, return_register, &slot);
    if (comparable) {
        assert_int_equal(rule.kind, RULE_REGISTER);
        assert_int_equal(rule.base_register, operations[0].number);
        assert_int_equal(rule.offset, (int64_t)operations[0].number2);
        assert_int_equal(rule.return_slot, slot);
        if (saved_slot(frame, ARCH_FRAME_REGISTER, &slot)) {
            assert_true(rule.flags & RULE_FRAME_SAVED);
            assert_int_equal(rule.frame_slot, slot);
        }
    }
    assert_int_equal(is_signal, rule.kind == RULE_SIGNAL);
    free(frame);
    return comparable;
}

#define BARE_RETURN_ADDRESS \
    ((struct unwind_rule){.kind = RULE_REGISTER, .base_register = ARCH_STACK_REGISTER, .offset = 8, .return_slot = -1})

/* Visits the instructions of libc as objdump splits them. */
static void visit_instructions(uint64_t start, uint64_t limit,
                               void (*visit)(void *context, uint64_t address, const char *text), void *context)
{
    char command[512];
    snprintf(command, sizeof(command),
             "objdump -d -j .text --no-show-raw-insn --start-address=%lu --stop-address=%lu '%s'", start, limit,
             libc_path());
    FILE *listing = popen(command, "r");
    assert_non_null(listing);
    for (char line[512]; fgets(line, sizeof(line), listing);) {
        char *rest;
        uint64_t address = strtoull(line, &rest, 16);
        if (line[0] == ' ' && rest[0] == ':')
            visit(context, address, rest + 2);
    }
    assert_int_equal(pclose(listing), 0);
}

struct push_count {
    uint64_t wanted;
    int32_t words; /* after the instructions so far */
    int32_t most_words;
    int32_t wanted_words;
    bool is_padding;
    bool has_left_stack; /* by loading another stack pointer, as longjmp does */
};

static void count_pushes(void *context, uint64_t address, const char *text)
{
    struct push_count *count = context;
    if (address > count->wanted)
        return;
    count->wanted_words = count->words;
    count->is_padding = strstr(text, "nop") || strstr(text, "xchg   %ax,%ax");
    count->has_left_stack |= text_starts_with(text, "mov ") && strstr(text, ",%rsp\n");
    count->words += text_starts_with(text, "push") - text_starts_with(text, "pop ");
    count->most_words = MAX(count->most_words, count->words);
    /* What follows an epilogue is more of the body, whose pushes were not those onto another stack. */
    if (text_starts_with(text, "ret"))
        count->words = count->has_left_stack ? 0 : count->most_words;
}

/* A few functions in assembly, such as __mpn_addmul_1, push registers and do not say so. Only there may a rule be other
 * than libdw's, and then it must count the pushes that objdump shows. */
static bool is_corrected(Dwarf_CFI *cfi, uint64_t address, struct unwind_rule rule)
{
    Dwarf_Frame *frame;
    if ((rule.kind != RULE_NONE && !(rule.flags & RULE_INFERRED)) || dwarf_cfi_addrframe(cfi, address, &frame) != 0)
        return false;
    Dwarf_Addr start, limit;
    dwarf_frame_info(frame, &start, &limit, NULL);
    free(frame);
    assert_true(agrees_with_libdw(cfi, address, BARE_RETURN_ADDRESS));
    struct push_count count = {.wanted = address};
    visit_instructions(start, limit, count_pushes, &count);
    /* No rule can be had where the return address has left the stack. */
    bool may_lack_rule = count.is_padding || count.has_left_stack || count.wanted_words < 0;
    if (rule.kind == RULE_NONE && !may_lack_rule)
        fail_msg("no rule at %#lx", address);
    if (rule.kind != RULE_NONE && !count.is_padding) {
        assert_int_equal(rule.kind, RULE_REGISTER);
        assert_int_equal(rule.base_register, ARCH_STACK_REGISTER);
        if (rule.offset != 8 + 8 * count.wanted_words)
            fail_msg("the frame at %#lx has %d bytes, after %d pushes", address, rule.offset, count.wanted_words);
        assert_int_equal(rule.return_slot, -1);
    }
    return true;
}

static void the_cache_forgets_chunks_that_have_long_gone_unused(void **state UNUSED)
{
    struct elf_range text;
    struct elf_file *file = open_libc(&text);
    struct unwind_table *table = unwind_table_new(file, 1);
    struct rule_cache *cache = rule_cache_new(MIB);
    uint64_t now_ns = clock_monotonic_ns();
    rule_cache_find(cache, table, text.address);
    size_t one_bytes = rule_cache_age(cache, now_ns);
    rule_cache_find(cache, table, text.address + text.size / 2);
    assert_true(rule_cache_age(cache, now_ns + CACHE_AGE_NS) > one_bytes);
    rule_cache_find(cache, table, text.address);
    assert_int_equal(rule_cache_age(cache, now_ns + 2 * CACHE_AGE_NS), one_bytes);
    assert_int_equal(rule_cache_age(cache, now_ns + 3 * CACHE_AGE_NS), 0);
    rule_cache_free(cache);
    unwind_table_free(table);
    elf_file_release(file);
}

static void rules_of_libc_are_those_that_libdw_finds(void **state UNUSED)
{
    struct elf_range text;
    struct elf_file *file = open_libc(&text);
    struct unwind_table *table = unwind_table_new(file, 1);
    /* So small that it starts afresh many times. */
    struct rule_cache *cache = rule_cache_new(8 * KIB);
    elf_version(EV_CURRENT);
    Elf *elf = elf_begin(elf_file_fd(file), ELF_C_READ, NULL);
    Dwarf_CFI *cfi = dwarf_getcfi_elf(elf);
    assert_non_null(cfi);

    size_t compared = 0, corrected = 0;
    for (uint64_t address = text.address; address < text.address + text.size; address += 23) {
        struct unwind_rule rule = rule_cache_find(cache, table, address);
        if (is_corrected(cfi, address, rule))
            corrected++;
        else
            compared += agrees_with_libdw(cfi, address, rule);
    }
    print_message("%zu rules as libdw's, and %zu as objdump's pushes\n", compared, corrected);
    assert_true(compared > text.size / 23 / 2);

    dwarf_cfi_end(cfi);
    elf_end(elf);
    rule_cache_free(cache);
    unwind_table_free(table);
    elf_file_release(file);
}

static struct elf_file *copy_libc(void)
{
    int from = open(libc_path(), O_RDONLY), to = memfd_create("libc", 0);
    while (sendfile(to, from, NULL, MIB) > 0)
        continue;
    close(from);
    return elf_file_open(to, NULL);
}

static void rules_that_could_not_be_read_are_read_once_the_file_is_back(void **state UNUSED)
{
    struct elf_file *file = copy_libc();
    struct unwind_table *table = unwind_table_new(file, 1);
    struct rule_cache *cache = rule_cache_new(MIB);
    /* First before the table has been opened, and then after. */
    static const char *const functions[] = {"getaddrinfo", "qsort"};
    for (size_t i = 0; i < ARRAY_LENGTH(functions); i++) {
        struct elf_range function;
        assert_true(elf_file_find_export(file, functions[i], &function));
        struct stat intact;
        assert_int_equal(elf_file_status(file, &intact), 0);
        assert_int_equal(futimens(elf_file_fd(file), (struct timespec[]){{1, 0}, {1, 0}}), 0);
        assert_int_equal(rule_cache_find(cache, table, function.address).kind, RULE_NONE);
        assert_int_equal(futimens(elf_file_fd(file), (struct timespec[]){intact.st_mtim, intact.st_mtim}), 0);
        struct elf_file *twin = elf_file_open(dup(elf_file_fd(file)), NULL);
        assert_true(elf_file_swap_copies(file, twin));
        elf_file_release(twin);
        assert_int_not_equal(rule_cache_find(cache, table, function.address).kind, RULE_NONE);
    }
    rule_cache_free(cache);
    unwind_table_free(table);
    elf_file_release(file);
}

static void a_chunk_of_many_rules_spills_into_further_blocks(void **state UNUSED)
{
    struct unwind_rows rows;
    unwind_rows_init(&rows, UNWIND_CHUNK_BYTES, 2ULL * UNWIND_CHUNK_BYTES);
    for (int32_t offset = 0; offset < (int32_t)UNWIND_CHUNK_BYTES; offset += 4)
        unwind_rows_set(&rows, rows.start + (uint64_t)offset,
                        (struct unwind_rule){.offset = offset < 4000 ? offset % 8 : offset});
    struct unwind_block block = {0};
    for (uint32_t offset = 0; offset < UNWIND_CHUNK_BYTES; offset++) {
        if (offset >= block.limit)
            assert_true(unwind_rows_pack(&rows, rows.start + offset, &block) > rows.start + offset);
        uint32_t row = offset / 4 * 4;
        assert_int_equal(unwind_block_find(&block, offset)->offset, row < 4000 ? row % 8 : row);
    }
    unwind_rows_clear(&rows);
}

static struct unwind_rule rule_at(const struct unwind_rows *rows, size_t *row, uint64_t address)
{
    while (*row + 1 < rows->list.count && rows->list.items[*row + 1].address <= address)
        ++*row;
    return rows->list.items[*row].rule;
}

#ifdef ARCH_X86_64

struct comparison {
    struct elf_range text;
    uint8_t *code;
    uint64_t expected_next;
    size_t instructions;
    size_t wrong_lengths;
    struct unwind_rows truth;
    struct unwind_rows inferred;
    size_t truth_row;
    size_t inferred_row;
    size_t calls;
    size_t right_calls;
};

static void compare_instruction(void *context, uint64_t address, const char *text)
{
    struct comparison *comparison = context;
    size_t offset = address - comparison->text.address;
    struct x86_instruction instruction;
    comparison->instructions++;
    comparison->wrong_lengths += comparison->expected_next && comparison->expected_next != address;
    /* objdump joins fwait to what follows, and leaves out runs of zeros. */
    bool decoded = x86_decode(comparison->code + offset, comparison->text.size - offset, &instruction);
    comparison->expected_next = decoded && instruction.opcode == 0x9b ? 0 : address + instruction.length;

    struct unwind_rule truth = rule_at(&comparison->truth, &comparison->truth_row, address);
    struct unwind_rule inferred = rule_at(&comparison->inferred, &comparison->inferred_row, address);
    if (strncmp(text, "call", 4) == 0 && truth.kind == RULE_REGISTER && !(truth.flags & RULE_INFERRED)) {
        comparison->calls++;
        comparison->right_calls += inferred.kind == RULE_REGISTER && inferred.base_register == truth.base_register &&
                                   inferred.offset == truth.offset;
    }
}

static void code_alone_gives_the_rules_that_the_compiler_wrote(void **state UNUSED)
{
    struct comparison comparison = {0};
    struct elf_file *file = open_libc(&comparison.text);
    struct elf_range text = comparison.text;
    comparison.code = malloc(text.size);
    assert_int_equal(elf_file_read(file, text.offset, comparison.code, text.size), 0);
    struct unwind_table *table = unwind_table_new(file, 1);
    unwind_rows_init(&comparison.truth, text.address, text.address + text.size);
    unwind_table_read(table, &comparison.truth);
    unwind_rows_init(&comparison.inferred, text.address, text.address + text.size);
    infer_rows(file, &comparison.inferred);

    visit_instructions(text.address, text.address + text.size, compare_instruction, &comparison);
    print_message("%zu instructions; %zu of %zu calls inferred right\n", comparison.instructions,
                  comparison.right_calls, comparison.calls);
    assert_true(comparison.instructions > 100000);
    assert_int_equal(comparison.wrong_lengths, 0);
    bool left_to_frame_pointers = comparison.inferred.list.count == 1;
    assert_true(left_to_frame_pointers || comparison.right_calls * 100 >= comparison.calls * 97);

    unwind_rows_clear(&comparison.inferred);
    unwind_rows_clear(&comparison.truth);
    unwind_table_free(table);
    free(comparison.code);
    elf_file_release(file);
    if (left_to_frame_pointers) {
        print_message("this libc keeps frame pointers, so nothing is inferred for it\n");
        skip();
    }
}

#else

/* Either register may lead to the CFA, but the slots count from it and so must agree. */
static bool same_frame(struct unwind_rule a, struct unwind_rule b)
{
    return a.kind == b.kind && a.return_slot == b.return_slot && a.frame_slot == b.frame_slot &&
           (a.base_register != b.base_register || a.offset == b.offset);
}

static void code_alone_gives_the_rules_that_the_compiler_wrote(void **state UNUSED)
{
    struct elf_range text;
    struct elf_file *file = open_libc(&text);
    struct unwind_table *table = unwind_table_new(file, 1);
    struct unwind_rows truth, inferred;
    unwind_rows_init(&truth, text.address, text.address + text.size);
    unwind_table_read(table, &truth);
    unwind_rows_init(&inferred, truth.start, truth.limit);
    infer_rows(file, &inferred);

    size_t truth_row = 0, inferred_row = 0, compared = 0, right = 0;
    for (uint64_t address = truth.start; address < truth.limit; address += 4) {
        struct unwind_rule rule = rule_at(&truth, &truth_row, address);
        if (rule.kind == RULE_REGISTER && !(rule.flags & RULE_INFERRED)) {
            compared++;
            right += same_frame(rule, rule_at(&inferred, &inferred_row, address));
        }
    }
    print_message("%zu of %zu instructions inferred right\n", right, compared);
    assert_true(compared > 100000);
    assert_true(right * 100 >= compared * 97);

    unwind_rows_clear(&inferred);
    unwind_rows_clear(&truth);
    unwind_table_free(table);
    elf_file_release(file);
}

#endif

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_cache_forgets_chunks_that_have_long_gone_unused),
        cmocka_unit_test(rules_of_libc_are_those_that_libdw_finds),
        cmocka_unit_test(rules_that_could_not_be_read_are_read_once_the_file_is_back),
        cmocka_unit_test(a_chunk_of_many_rules_spills_into_further_blocks),
        cmocka_unit_test(code_alone_gives_the_rules_that_the_compiler_wrote),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
