/* What one file that holds PHP's interpreter says about itself: php, php-fpm, or a web server's module. */
#pragma once

#include "runtime/code_fragments.h"
#include "runtime/php/layout.h"
#include "runtime/runtime.h"

/* Addresses are as linked. */
struct php_findings {
    uint64_t api; /* 0 if the build does not say, or is not a usual one */
    struct elf_range globals, empty_string, server;
    struct code_fragments loop;
    struct code_fragments loop_callers;
    uint64_t loop_body;
    struct unwind_rule loop_rule;
};

struct php_interpreter {
    struct runtime_module module;
    const struct code_source *source;
    struct php_findings findings;
};

struct runtime_module *php_interpreter_analyse(struct runtime_context *context, struct module *module);

/* All but the serial. */
struct php_settings php_interpreter_settings(const struct php_interpreter *interpreter, uint64_t bias);
