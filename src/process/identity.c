#include "process/identity.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "base/file.h"
#include "base/macros.h"
#include "base/text.h"
#include "elf/safe_open.h"
#include "process/proc_files.h"

/* Debian's redis-server is a link to redis-check-rdb beside it. The name that it was started by is the one to show. */
static const char *executable_name(const struct program *program)
{
    const char *path = program->executable_path;
    const char *name = path ? text_base_name(path) : program->comm;
    if (!path || text_starts_with(name, program->comm))
        return name;
    char link[PATH_MAX];
    snprintf(link, sizeof(link), "%.*s%s", (int)(name - path), path, program->comm);
    struct stat linked, executable;
    int root_fd = proc_open_root(program->pid);
    bool is_link = safe_status_in_root(root_fd, link, &linked) == 0 &&
                   safe_status_in_root(root_fd, path, &executable) == 0 && linked.st_dev == executable.st_dev &&
                   linked.st_ino == executable.st_ino;
    file_close(&root_fd);
    return is_link ? program->comm : name;
}

struct process_identity *identity_describe(const struct program *program)
{
    const char *service_name = program->placement ? program->placement->service_name : NULL;
    if (!service_name)
        service_name = executable_name(program);
    struct label labels[] = {{"comm", program->comm}, {"service_name", service_name}};
    struct process_identity *identity = process_identity_new(program->pid, labels, ARRAY_LENGTH(labels));
    if (identity) {
        identity->is_named = program->is_named;
        identity->placement = placement_hold(program->placement);
    }
    return identity;
}

static char *read_title(const struct process_identity *identity)
{
    char path[32];
    char title[128] = "";
    snprintf(path, sizeof(path), "/proc/%u/cmdline", identity->pid);
    file_read_text(AT_FDCWD, path, title, sizeof(title));
    /* Some programs join their arguments with spaces when they set a title. */
    const char *options = strstr(title, " -");
    size_t length = options ? (size_t)(options - title) : strlen(title);
    while (length && title[length - 1] == ' ')
        length--;
    title[length] = '\0';
    const char *comm = process_identity_label(identity, "comm");
    bool is_plain = comm && !strchr(title, ' ') && text_starts_with(text_base_name(title), comm);
    return text_clean_copy(title, is_plain ? 0 : length);
}

void identity_read_title(struct process_identity *identity)
{
    process_identity_set_title(identity, read_title(identity));
}

bool identity_title_is_old(const struct process_identity *identity)
{
    const char *known = identity->title;
    char *title = known ? read_title(identity) : NULL;
    bool is_old = title && title[0] && strcmp(title, known) != 0;
    free(title);
    return is_old;
}
