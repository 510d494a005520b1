#include "net/late_library.h"

#include <dlfcn.h>
#include <string.h>

int late_library_load(const char *const *files, const char *const *functions, void *table, struct error *error)
{
    void *library = NULL;
    for (size_t i = 0; !library && files[i]; i++) {
        library = dlopen(files[i], RTLD_LAZY | RTLD_LOCAL | RTLD_NODELETE);
        if (!library && i == 0)
            error_set(error, "cannot load %s", dlerror());
    }
    if (!library)
        return -1;
    int result = 0;
    for (size_t i = 0; result == 0 && functions[i]; i++) {
        void *function = dlsym(library, functions[i]);
        memcpy((char *)table + i * sizeof(function), &function, sizeof(function));
        if (!function)
            result = error_set(error, "%s is too old: it lacks %s", files[0], functions[i]);
    }
    dlclose(library);
    return result;
}
