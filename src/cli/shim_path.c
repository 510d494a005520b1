#include "cli/shim_path.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/macros.h"
#include "base/own_program.h"

char *shim_path_find(void)
{
    struct own_program program;
    char *folder = program.path;
    char *slash = own_program_find(&program) == 0 ? strrchr(folder, '/') : NULL;
    if (slash)
        *slash = '\0';

    /* Relative ones first, so that a moved installation finds its own. */
    static const char *const places[] = {".", "../" INSTALL_LIBDIR "/quartet", "../lib/quartet",
                                         INSTALL_FULL_LIBDIR "/quartet"};
    for (size_t i = 0; i < ARRAY_LENGTH(places); i++) {
        char path[PATH_MAX];
        snprintf(path, sizeof(path), "%s/%s/libquartet_alloc.so", places[i][0] == '/' ? "" : folder, places[i]);
        char *found = realpath(path, NULL);
        if (found)
            return found;
    }
    return NULL;
}
