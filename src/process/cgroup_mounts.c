#include "process/cgroup_mounts.h"

#include <string.h>

bool cgroup_next_mount(FILE *mounts, struct cgroup_mount *mount)
{
    for (char line[4096]; fgets(line, sizeof(line), mounts);) {
        const char *tail = strstr(line, " - ");
        if (tail && sscanf(line, "%*s %*s %*s %1023s %1023s", mount->root, mount->point) == 2 &&
            sscanf(tail, " - %15s %*s %255s", mount->type, mount->options) == 2 &&
            strncmp(mount->type, "cgroup", 6) == 0)
            return true;
    }
    return false;
}

const char *cgroup_path_below(const char *path, size_t length, const char *folder)
{
    size_t folder_length = strcmp(folder, "/") == 0 ? 0 : strlen(folder);
    return length >= folder_length && strncmp(path, folder, folder_length) == 0 &&
                   (length == folder_length || path[folder_length] == '/')
               ? path + folder_length
               : NULL;
}
