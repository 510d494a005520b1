#include "base/own_program.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"

#define LIBRARY_PATH_OPTION "--library-path"

static int find_mapped_path(uintptr_t address, char path[PATH_MAX])
{
    FILE *maps = fopen("/proc/self/maps", "re");
    if (!maps)
        return -1;
    bool found = false;
    for (char line[PATH_MAX + 128]; !found && fgets(line, sizeof(line), maps);) {
        char *rest, *name = strchr(line, '/');
        found = name && strtoumax(line, &rest, 16) <= address && address < strtoumax(rest + 1, NULL, 16);
        if (found)
            snprintf(path, PATH_MAX, "%.*s", (int)strcspn(name, "\n"), name);
    }
    fclose(maps);
    errno = ENOENT;
    return found ? 0 : -1;
}

static void find_library_path(char library_path[PATH_MAX])
{
    char words[4 * PATH_MAX] = "";
    ssize_t bytes = file_read_text(AT_FDCWD, "/proc/self/cmdline", words, sizeof(words) - 1);
    /* Only a value can come between the loader's options, and the program ends them. */
    for (char *word = strchr(words, '\0') + 1; word < words + bytes && text_starts_with(word, "--");) {
        char *next = strchr(word, '\0') + 1;
        if (strcmp(word, LIBRARY_PATH_OPTION) == 0)
            snprintf(library_path, PATH_MAX, "%s", next);
        word = strcmp(word, "--inhibit-cache") == 0 ? next : strchr(next, '\0') + 1;
    }
}

int own_program_find(struct own_program *program)
{
    *program = (struct own_program){0};
    if (readlink("/proc/self/exe", program->path, sizeof(program->path) - 1) < 0)
        return -1;
    /* The kernel gives the loader's address only if it has mapped one for the file that it ran. */
    if (getauxval(AT_BASE))
        return 0;
    memcpy(program->loader, program->path, sizeof(program->loader));
    if (find_mapped_path((uintptr_t)own_program_find, program->path))
        return -1;
    if (strcmp(program->path, program->loader) == 0) /* statically linked */
        program->loader[0] = '\0';
    else
        find_library_path(program->library_path);
    return 0;
}

size_t own_program_command(struct own_program *program, char *words[static OWN_PROGRAM_MAX_WORDS])
{
    size_t count = 0;
    if (program->loader[0])
        words[count++] = program->loader;
    if (program->library_path[0]) {
        words[count++] = LIBRARY_PATH_OPTION;
        words[count++] = program->library_path;
    }
    words[count++] = program->path;
    return count;
}
