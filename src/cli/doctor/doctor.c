#include <signal.h>
#include <string.h>
#include <sys/utsname.h>

#include "base/budget.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "cli/doctor/findings.h"
#include "cli/doctor/process_check.h"
#include "cli/doctor/self_test.h"
#include "cli/shim_path.h"
#include "elf/parser/child.h"

static bool any_fails(json_t *group)
{
    for (void *entry = json_object_iter(group); entry; entry = json_object_iter_next(group, entry)) {
        if (finding_fails(json_object_iter_value(entry)))
            return true;
    }
    return false;
}

/* Returns whether all can be profiled. */
static bool examine_processes(const struct options *options, const char *shim_path, json_t *findings)
{
    const char *engine = json_string_value(json_object_get(findings, "engine"));
    json_t *processes = json_array();
    bool all_work = true;
    for (size_t i = 0; i < options->pids.count; i++) {
        struct error error;
        json_t *process = process_check_run((uint32_t)options->pids.items[i], engine, shim_path, &error);
        if (!process)
            console_error("%s", error.text);
        all_work &= process && !any_fails(json_object_get(process, "checks"));
        json_array_append_new(processes, process);
    }
    json_object_set_new(findings, "processes", processes);
    return all_work;
}

int command_doctor(struct options *options, char **operands UNUSED)
{
    for (size_t i = 0; i < options->pids.count; i++) {
        if (kill(options->pids.items[i], 0) < 0 && errno == ESRCH) {
            console_error("cannot examine PID %d: no such process", options->pids.items[i]);
            return EXIT_FAILURE;
        }
    }
    struct error error;
    if (parser_child_start(MAX(options->max_memory_bytes, BUDGET_MIN_BYTES), &error)) {
        console_error("%s", error.text);
        return EXIT_FAILURE;
    }
    struct utsname system = {0};
    uname(&system);
    json_t *findings = json_pack("{ss so so}", "version", QUARTET_VERSION, "kernel", finding_text(system.release),
                                 "machine", finding_text(system.machine));
    char *shim_path = shim_path_find();
    self_test_run(options->engine, shim_path, findings);
    bool all_work = examine_processes(options, shim_path, findings) && findings &&
                    !any_fails(json_object_get(findings, "profiles"));
    parser_child_stop();
    if (strcmp(options->format, "json") == 0) {
        json_dumpf(findings, stdout, JSON_INDENT(2));
        putchar('\n');
    } else {
        findings_print(findings);
    }
    json_decref(findings);
    free(shim_path);
    return all_work && fflush(stdout) == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
