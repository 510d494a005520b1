#include "runtime/sandboxes.h"

#include <fnmatch.h>

#include "base/macros.h"
#include "base/text.h"

static const struct coverage_gap gvisor = {PROFILES_ALL, COVERAGE_PARTIAL,
                                           "the programs inside a gVisor sandbox; stacks show gVisor's own code",
                                           "run the pod or container under runc while it is profiled"};
static const struct coverage_gap virtual_machine = {
    PROFILES_ALL, COVERAGE_PARTIAL,
    "the programs inside a virtual machine, such as a Kata pod; stacks show the hypervisor's code",
    "run Quartet inside the virtual machine"};

static const struct {
    const char *executable;
    const struct coverage_gap *gap;
} sandboxes[] = {
    {"runsc", &gvisor},
    {"qemu-system-*", &virtual_machine},
    {"qemu-kvm", &virtual_machine},
    {"cloud-hypervisor*", &virtual_machine},
    {"firecracker*", &virtual_machine},
    {"stratovirt", &virtual_machine},
    /* One of Kata's hypervisors is linked into it. */
    {"containerd-shim-kata-*", &virtual_machine},
};

const struct coverage_gap *sandbox_gap(const char *executable_path)
{
    const char *name = text_base_name(executable_path);
    for (size_t i = 0; i < ARRAY_LENGTH(sandboxes); i++) {
        if (fnmatch(sandboxes[i].executable, name, 0) == 0)
            return sandboxes[i].gap;
    }
    return NULL;
}
