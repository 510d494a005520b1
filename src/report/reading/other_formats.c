#include "report/reading/other_formats.h"

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "base/macros.h"

#define SEARCHED_BYTES (4 * KIB)
#define ANYWHERE SIZE_MAX

#define AT(offset, magic) offset, magic, sizeof(magic) - 1
#define WITH_PPROF "; convert it with \"pprof -proto PROGRAM FILE\""
#define AS_PPROF_OR_FOLDED "; export it as pprof or as folded stacks"
#define GPERFTOOLS "is a CPU profile of gperftools, without symbols" WITH_PPROF
#define CPROFILE "is a table of Python's cProfile, which holds no stacks; open it with \"python -m pstats FILE\""
#define GO_TEXT "is a Go profile in text form; fetch it without ?debug="
#define PERF_SCRIPT "is the output of perf script; fold it with stackcollapse-perf.pl"

/* The first match wins. */
static const struct format {
    size_t offset;
    const char *magic;
    size_t magic_bytes;
    const char *description;
} formats[] = {
    {AT(0, "\3757zXZ\0"), "is packed with xz; run \"xz -dc FILE | quartet report -\""},
    {AT(0, "BZh"), "is packed with bzip2; run \"bzip2 -dc FILE | quartet report -\""},
    {AT(0, "\x04\x22\x4d\x18"), "is packed with lz4; run \"lz4 -dc FILE | quartet report -\""},
    {AT(0, "PK\3\4"), "is a zip archive; unpack it and give its folder"},
    {AT(257, "ustar"), "is a tar archive; unpack it and give its folder"},
    /* The words 0, 3 and 0, of 64 or 32 bits. */
    {AT(0, "\0\0\0\0\0\0\0\0\3\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0"), GPERFTOOLS},
    {AT(0, "\0\0\0\0\3\0\0\0\0\0\0\0"), GPERFTOOLS},
    {AT(0, "heap_v2/"), "is a heap dump without symbols" WITH_PPROF},
    {AT(0, "heap profile:"), "is a heap dump without symbols" WITH_PPROF},
    {AT(0, "PERFILE2"), "is a perf.data file; fold it with \"perf script -i FILE | stackcollapse-perf.pl\""},
    {AT(0, "FLR\0"), "is a Java Flight Recorder (JFR) file; convert it with async-profiler's \"jfrconv -o pprof\""},
    {AT(0, "JAVA PROFILE "), "is a Java heap dump (HPROF), not a profile"},
    {AT(0, "gmon"), "is gprof's gmon.out, which holds no stacks"},
    {AT(0, "\177ELF"), "is an ELF program or core dump, not a profile; to profile a program, use quartet record"},
    /* A marshalled dictionary whose first key is a tuple of three. */
    {AT(0, "\xfb\xa9\3"), CPROFILE},
    {AT(0, "\xfb\x29\3"), CPROFILE},
    {AT(0, "go 1."), "is a Go execution trace; get a profile from it with \"go tool trace -pprof=sync FILE\""},
    {AT(0, "goroutine "), GO_TEXT},
    {AT(0, "--- mutex:"), GO_TEXT},
    {AT(0, "--- contention:"), GO_TEXT},
    {AT(0, "# callgrind format"), "is a Callgrind profile, which holds no stacks"},
    {AT(ANYWHERE, "speedscope.app/file-format"), "is a speedscope file" AS_PPROF_OR_FOLDED},
    {AT(ANYWHERE, "\"callFrame\""), "is a V8 profile (.cpuprofile)" AS_PPROF_OR_FOLDED},
    {AT(ANYWHERE, "\"traceEvents\""), "is a trace in Chrome's JSON format, not a profile"},
    {AT(0, "{\""), "is JSON, such as a speedscope file or a report" AS_PPROF_OR_FOLDED},
    {AT(0, "{\n"), "is JSON, such as a speedscope file or a report" AS_PPROF_OR_FOLDED},
    {AT(ANYWHERE, "<html"), "is an HTML page; give the profile that it was made from"},
    {AT(ANYWHERE, "<svg"), "is an SVG picture; give the profile that it was made from"},
    {AT(ANYWHERE, " cpu-clock:"), PERF_SCRIPT},
    {AT(ANYWHERE, " task-clock:"), PERF_SCRIPT},
    {AT(ANYWHERE, " cycles:"), PERF_SCRIPT},
};

static bool has_magic(const struct format *format, const char *bytes, size_t size)
{
    if (format->offset == ANYWHERE)
        return memmem(bytes, MIN(size, SEARCHED_BYTES), format->magic, format->magic_bytes);
    return size >= format->offset + format->magic_bytes &&
           memcmp(bytes + format->offset, format->magic, format->magic_bytes) == 0;
}

const char *other_formats_describe(const void *bytes, size_t size)
{
    for (size_t i = 0; size && i < ARRAY_LENGTH(formats); i++)
        if (has_magic(&formats[i], bytes, size))
            return formats[i].description;
    return NULL;
}
