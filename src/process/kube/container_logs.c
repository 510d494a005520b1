#include "process/kube/container_logs.h"

#include <dirent.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/text.h"

#define MAX_CONTAINERS 8192

void container_logs_init(struct container_logs *logs, const char *folder)
{
    *logs = (struct container_logs){.folder = folder, .names = HASH_TABLE_OF(struct container_names, id)};
}

void container_logs_clear(struct container_logs *logs)
{
    for (size_t i = 0; i < logs->names.count; i++)
        free(((struct container_names *)hash_table_at(&logs->names, i))->pod);
    hash_table_clear(&logs->names);
}

/* The link leads to .../NAMESPACE_POD_UID/CONTAINER/RESTARTS.log. */
static void read_pod_uid(struct container_names *names, int folder_fd, const char *name)
{
    char target[PATH_MAX];
    ssize_t length = readlinkat(folder_fd, name, target, sizeof(target) - 1);
    target[length > 0 ? length : 0] = '\0';
    const char *before = strrchr(target, '_');
    size_t uid_length = before ? strcspn(before + 1, "/") : 0;
    snprintf(names->pod_uid, sizeof(names->pod_uid), "%.*s", uid_length <= POD_UID_LENGTH ? (int)uid_length : 0,
             before ? before + 1 : "");
}

/* None of the three names may hold an underscore. */
static void add_link(struct container_logs *logs, int folder_fd, const char *name)
{
    const char *dash = strrchr(name, '-'), *id = dash ? dash + 1 : "";
    if (!text_ends_with(id, ".log") || !cgroup_is_container_id(id, strlen(id) - strlen(".log")) ||
        container_logs_find(logs, id))
        return;
    char *pod = strndup(name, (size_t)(dash - name));
    char *first = pod ? strchr(pod, '_') : NULL;
    char *second = first ? strchr(first + 1, '_') : NULL;
    struct container_names *names = second ? hash_table_insert(&logs->names, id, NULL) : NULL;
    if (!names) {
        free(pod);
        return;
    }
    *first = *second = '\0';
    names->pod = pod;
    names->kube_namespace = first + 1;
    names->container = second + 1;
    read_pod_uid(names, folder_fd, name);
}

bool container_logs_refresh(struct container_logs *logs)
{
    struct stat status;
    if (!logs->folder || stat(logs->folder, &status) < 0 ||
        memcmp(&status.st_mtim, &logs->read_at, sizeof(logs->read_at)) == 0)
        return false;
    DIR *folder = opendir(logs->folder);
    if (!folder)
        return false;
    /* File times are coarse, so a change right after this reading might leave the same one. */
    logs->read_at = labs(time(NULL) - status.st_mtime) > 1 ? status.st_mtim : (struct timespec){0};
    container_logs_clear(logs);
    for (struct dirent *entry; logs->names.count < MAX_CONTAINERS && (entry = readdir(folder));)
        add_link(logs, dirfd(folder), entry->d_name);
    closedir(folder);
    return true;
}

const struct container_names *container_logs_find(const struct container_logs *logs, const char *id)
{
    return hash_table_find(&logs->names, id);
}

const struct container_names *container_logs_find_pod(const struct container_logs *logs, const char *pod_uid)
{
    for (size_t i = 0; pod_uid[0] && i < logs->names.count; i++) {
        const struct container_names *names = hash_table_at(&logs->names, i);
        if (strcmp(names->pod_uid, pod_uid) == 0)
            return names;
    }
    return NULL;
}
