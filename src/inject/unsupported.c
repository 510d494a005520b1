/* Stands in for x86_64/ on other processors. */
#include "base/arch/arch.h"
#include "inject/injection.h"

#ifndef ARCH_X86_64
enum refusal injection_run(struct program *program UNUSED, const struct injection_settings *settings UNUSED,
                           struct injection_report *report)
{
    *report = (struct injection_report){0};
    return REFUSAL_PROCESSOR;
}
#endif
