/* Compilers for arm64 keep frame pointers, so only code without a frame of its own needs rules. */
#include "base/arch/arch.h"
#include "unwind/infer.h"

#ifdef ARCH_ARM64

void infer_rows(const struct elf_file *file, struct unwind_rows *rows)
{
    struct elf_range plt;
    uint64_t entry = elf_file_entry(file);
    if (elf_file_section(file, ".plt", &plt) && rows->start - plt.address < plt.size) {
        unwind_rows_set(rows, rows->start,
                        (struct unwind_rule){.kind = RULE_REGISTER,
                                             .base_register = ARCH_STACK_REGISTER,
                                             .return_slot = ARCH_EXTRA_REGISTER,
                                             .flags = RULE_RETURN_IN_REGISTER | RULE_INFERRED});
    } else if (entry == rows->start) {
        unwind_rows_set(rows, entry, (struct unwind_rule){.kind = RULE_ROOT});
        unwind_rows_set(rows, entry + 64, (struct unwind_rule){.kind = RULE_NONE});
    }
}

#endif
