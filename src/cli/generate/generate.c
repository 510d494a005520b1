#include "cli/generate/generate.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/macros.h"
#include "cli/commands.h"
#include "cli/console.h"

int generate_print(const char *kind)
{
    static const struct {
        const char *kind;
        void (*print)(void);
    } generators[] = {{"man", generate_man_page},
                      {"bash", generate_bash_completion},
                      {"zsh", generate_zsh_completion},
                      {"fish", generate_fish_completion}};
    for (size_t i = 0; kind && i < ARRAY_LENGTH(generators); i++) {
        if (strcmp(kind, generators[i].kind) == 0) {
            generators[i].print();
            return fflush(stdout) || ferror(stdout) ? EXIT_FAILURE : EXIT_SUCCESS;
        }
    }
    console_error("--generate: expected man, bash, zsh or fish");
    return EXIT_USAGE;
}
