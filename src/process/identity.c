#include "process/identity.h"

#include "base/macros.h"
#include "base/text.h"

struct process_identity *identity_describe(uint32_t pid, const char *comm, const char *executable_path)
{
    struct label labels[] = {
        {"comm", comm},
        {"service_name", executable_path ? text_base_name(executable_path) : comm},
    };
    return process_identity_new(pid, labels, ARRAY_LENGTH(labels));
}
