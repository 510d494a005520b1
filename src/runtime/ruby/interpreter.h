/* What is learnt from the file that holds CRuby: libruby, or an executable. */
#pragma once

#include "runtime/ruby/layout.h"
#include "runtime/ruby/objects.h"
#include "runtime/runtime.h"

/* Addresses are as linked. */
struct ruby_interpreter {
    struct runtime_module module;
    const struct code_source *source;
    const struct ruby_layout *layout;
    struct elf_range code;
    struct elf_range entry; /* rb_vm_exec, through which C calls Ruby. These two are empty if they were not found */
    struct elf_range loop;  /* vm_exec_core */
    struct ruby_variables variables;
};

struct runtime_module *ruby_interpreter_analyse(struct runtime_context *context, struct module *module);
