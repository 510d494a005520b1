#include "process/proc_memory.h"

#include <stdio.h>
#include <string.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include "base/file.h"
#include "base/macros.h"
#include "process/proc_files.h"

/* The list of groups comes before the memory, and may be long. */
#define STATUS_BYTES (16 * KIB)

bool proc_machine_has_swapped(void)
{
    struct sysinfo machine;
    return sysinfo(&machine) < 0 || machine.freeswap < machine.totalswap;
}

static bool read_file(uint32_t tid, const char *name, char *text, size_t text_bytes)
{
    char path[48];
    snprintf(path, sizeof(path), "/proc/%u/%s", tid, name);
    return file_read_text(AT_FDCWD, path, text, text_bytes) > 0;
}

static bool read_resident(uint32_t tid, struct memory_reading *reading)
{
    char text[160], *field = text;
    if (!read_file(tid, "statm", text, sizeof(text)) || !strtoull(text, &field, 10))
        return false;
    uint64_t resident = strtoull(field, &field, 10), shared = strtoull(field, NULL, 10);
    reading->resident_bytes = resident * (uint64_t)getpagesize();
    reading->anonymous_bytes = (resident - MIN(shared, resident)) * (uint64_t)getpagesize();
    return true;
}

static uint64_t read_swapped(uint32_t tid)
{
    static const char key[] = "\nVmSwap:";
    char text[STATUS_BYTES];
    const char *field = read_file(tid, "status", text, sizeof(text)) ? strstr(text, key) : NULL;
    return field ? strtoull(field + strlen(key), NULL, 10) * KIB : 0;
}

bool proc_read_memory(uint32_t pid, bool with_swap, struct memory_reading *reading)
{
    uint32_t tid = pid;
    if (!read_resident(tid, reading) && ((tid = proc_live_thread(pid)) == pid || !read_resident(tid, reading)))
        return false;
    reading->swapped_bytes = with_swap ? read_swapped(tid) : 0;
    return true;
}
