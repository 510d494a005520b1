#include "perf_event/cpu_presence.h"

#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"

/* For a /sys that is absent, or has no topology. */
#define ONLY_STAY 1

/* The file cannot be read while the CPU is on its way up or down, so this waits for that. */
static bool is_offline(unsigned cpu)
{
    char path[64];
    char text[4];
    snprintf(path, sizeof(path), "/sys/devices/system/cpu/cpu%u/online", cpu);
    if (file_read_text(AT_FDCWD, path, text, sizeof(text)) > 0)
        return text[0] == '0';
    snprintf(path, sizeof(path), "/sys/devices/system/cpu/cpu%u", cpu);
    return access(path, F_OK) != 0 && access("/sys/devices/system/cpu/cpu0", F_OK) == 0;
}

/* This folder is made anew for each stay online. Asking an event whether it lives would interrupt its CPU. */
static uint64_t current_stay(unsigned cpu)
{
    char path[64];
    struct stat folder;
    snprintf(path, sizeof(path), "/sys/devices/system/cpu/cpu%u/topology", cpu);
    return stat(path, &folder) == 0 ? folder.st_ino : ONLY_STAY;
}

bool cpu_has_arrived(unsigned cpu, uint64_t *stay)
{
    if (current_stay(cpu) == *stay || is_offline(cpu))
        return false;
    *stay = current_stay(cpu);
    return true;
}
