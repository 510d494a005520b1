/* Has the tables of a HotSpot release that does not exist yet. */
#include <stddef.h>
#include <stdint.h>
#include <time.h>

struct entry {
    const char *type;
    const char *member;
    uint64_t is_static;
    const void *address;
};

static const int version = 99;
static const struct entry entries[] = {{"Abstract_VM_Version", "_vm_major_version", 1, &version}, {0}};

/* NOLINTBEGIN(readability-identifier-naming) */
const struct entry *const gHotSpotVMStructs = entries;
const uint64_t gHotSpotVMStructEntryArrayStride = sizeof(struct entry);
const uint64_t gHotSpotVMStructEntryTypeNameOffset = offsetof(struct entry, type);
const uint64_t gHotSpotVMStructEntryFieldNameOffset = offsetof(struct entry, member);
const uint64_t gHotSpotVMStructEntryIsStaticOffset = offsetof(struct entry, is_static);
const uint64_t gHotSpotVMStructEntryAddressOffset = offsetof(struct entry, address);
/* NOLINTEND(readability-identifier-naming) */

int main(void)
{
    while (clock() < CLOCKS_PER_SEC / 5)
        continue;
    return 0;
}
