#include "runtime/jit/read_allowance.h"

#include "base/macros.h"

#define COMMON_NS_PER_BYTE (NS_PER_S / (8 * MIB))
#define COMMON_BURST_NS (256 * MIB * COMMON_NS_PER_BYTE)
#define SHARES_NS_PER_BYTE (NS_PER_S / (4 * MIB))
/* A quiet file is read once a second. */
#define SHARE_SAVED_NS NS_PER_S

static bool take_common(struct read_allowance *allowance, size_t bytes, uint64_t now_ns)
{
    uint64_t paid_ns = allowance->paid_until_ns;
    while (paid_ns <= now_ns + COMMON_BURST_NS) {
        if (atomic_compare_exchange_weak(&allowance->paid_until_ns, &paid_ns,
                                         MAX(paid_ns, now_ns) + bytes * COMMON_NS_PER_BYTE))
            return true;
    }
    return false;
}

bool read_allowance_take(struct read_allowance *allowance, uint64_t *share_paid_until_ns, size_t bytes, uint64_t now_ns)
{
    /* A new file has saved nothing, or new processes would be a way round the bound. */
    if (!*share_paid_until_ns)
        *share_paid_until_ns = now_ns;
    if (take_common(allowance, bytes, now_ns))
        return true;
    if (*share_paid_until_ns > now_ns)
        return false;
    *share_paid_until_ns = MAX(*share_paid_until_ns, now_ns - MIN(now_ns, SHARE_SAVED_NS)) +
                           bytes * SHARES_NS_PER_BYTE * allowance->file_count;
    return true;
}
