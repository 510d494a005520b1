/* Reads the text of /proc/PID/cgroup. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define CONTAINER_ID_LENGTH 64
#define POD_UID_LENGTH 36
#define STATIC_POD_UID_LENGTH 32 /* the kubelet's hash of the pod's file */

struct cgroup_line {
    const char *controllers; /* empty for v2 */
    size_t controllers_length;
    const char *path;
    size_t path_length;
};

/* Moves `*text` past the next well-formed line. */
bool cgroup_next_line(const char **text, struct cgroup_line *line);

/* Each is "" where there is none. */
struct cgroup_facts {
    char container_id[CONTAINER_ID_LENGTH + 1];
    char pod_uid[POD_UID_LENGTH + 1];
    char unit[256]; /* a systemd service, with its suffix */
    char path[512]; /* of the hierarchy that says the most */
};

struct cgroup_facts cgroup_read_facts(const char *text);

bool cgroup_is_container_id(const char *text, size_t length);
