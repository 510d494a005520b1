#include "engine/cpu_count_lag.h"

#include <ctype.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/macros.h"

uint64_t cpu_count_lag_ns(void)
{
    char tickless[16];
    if (file_read_text(AT_FDCWD, "/sys/devices/system/cpu/nohz_full", tickless, sizeof(tickless)) > 0 &&
        isdigit((unsigned char)tickless[0]))
        return NS_PER_S;
    return clock_tick_ns();
}
