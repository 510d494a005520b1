#include "engine/bpf/load_log.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>

#include "base/macros.h"

#define VERIFIER_LOG_BYTES (16 * MIB)

static void log_verdict(struct log *log, char *verdict)
{
    enum {
        TAIL_BYTES = 3000
    };
    size_t length = strnlen(verdict, VERIFIER_LOG_BYTES - 1);
    char *rest;
    for (char *line = strtok_r(verdict + length - MIN(length, TAIL_BYTES), "\n", &rest); line;
         line = strtok_r(NULL, "\n", &rest))
        log_debug(log, "verifier: %s", line);
}

int load_with_log(struct log *log, int (*load)(void *context, const struct bpf_object_open_opts *options),
                  void *context)
{
    /* Untouched, and so free, unless a program is refused. */
    char *verdict = mmap(NULL, VERIFIER_LOG_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (verdict == MAP_FAILED)
        return ENOMEM;
    LIBBPF_OPTS(bpf_object_open_opts, options, .kernel_log_buf = verdict, .kernel_log_size = VERIFIER_LOG_BYTES);
    /* libbpf has one printer for the whole process, which may be a host's. NULL may be another load's, still going on.
     */
    libbpf_print_fn_t printer = libbpf_set_print(NULL);
    int code = load(context, &options);
    if (printer)
        libbpf_set_print(printer);
    if (code)
        log_verdict(log, verdict);
    munmap(verdict, VERIFIER_LOG_BYTES);
    return code;
}
