#include "model/frame.h"

#include <stdio.h>

void marker_name(uint64_t marker, char *name, size_t name_bytes)
{
    static const char *const names[MARKER_UNWIND] = {
        [MARKER_LOST] = "lost",
        [MARKER_OVERFLOW] = "overflow",
        [MARKER_UNSAMPLED] = "unsampled",
        [MARKER_STOLEN] = "stolen",
        [MARKER_BEFORE_ATTACH] = "before attach",
        [MARKER_TOTALS_ONLY] = "totals only",
        [MARKER_KERNEL_OR_UNSAMPLED] = "kernel or unsampled",
        [MARKER_ALLOC_SAMPLER] = "allocation sampler",
        [MARKER_EXIT] = "exit",
        [MARKER_SWAPPED] = "swapped out",
        [MARKER_UNKNOWN] = "unknown",
    };
    if (marker < MARKER_UNWIND) {
        snprintf(name, name_bytes, "[%s]", names[marker]);
        return;
    }
    enum unwind_status status = (enum unwind_status)(marker - MARKER_UNWIND);
    snprintf(name, name_bytes, status < UNWIND_FIRST_FAILURE ? "[%s]" : "[unwind failed: %s]",
             unwind_status_name(status));
}

const char *alloc_source_name(enum alloc_source source)
{
    static const char *const names[] = {
        [ALLOC_SOURCE_MALLOC] = "malloc", [ALLOC_SOURCE_PAGEFAULT] = "pagefault", [ALLOC_SOURCE_GO] = "go",
        [ALLOC_SOURCE_JAVA] = "java",     [ALLOC_SOURCE_PYTHON] = "python",       [ALLOC_SOURCE_V8] = "v8",
    };
    return names[source];
}
