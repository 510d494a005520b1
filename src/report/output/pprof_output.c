/* The one profile that the inputs were merged into as they were read. */
#include "report/report.h"

int report_write_pprof(struct report *report, FILE *stream, struct error *error)
{
    struct blob gzipped;
    if (merge_encode(report->merge, &report->recording, &report->base, &gzipped, error))
        return -1;
    if (report->catalog.has_folded)
        log_warning(report->config.log, "small processes and threads are folded into their program or pool, and have "
                                        "no pid or tid; --pid gets one back");
    fwrite(gzipped.bytes, 1, gzipped.size, stream);
    free(gzipped.bytes);
    return 0;
}
