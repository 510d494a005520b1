#include "process/title.h"

#include <fnmatch.h>
#include <limits.h>
#include <string.h>

#include "base/text.h"
#include "process/proc_files.h"

#define BLANKS " \t\n"

/* The first that matches counts. The patterns are globs; what a star stands for is a user, a database, an address, a
 * pool, an application's arguments or a path. */
struct role {
    const char *executable;
    const char *title;
    const char *kept;
};

#define POSTGRES(rest, role)                                     \
    {"post[gm][ra]*", "postgres: " rest, "postgres: " role},     \
    {                                                            \
        "post[gm][ra]*", "postgres: *: " rest, "postgres: " role \
    }
#define POSTGRES_HELPER(role) POSTGRES(role "*", role)
#define PLAIN(executable, role)    \
    {                              \
        executable, role "*", role \
    }

static const struct role roles[] = {
    /* A cluster's name may come first. Clients precede the helpers, since a user can be called anything. */
    POSTGRES("walsender *", "walsender"),
    POSTGRES("* * \\[local]*", "client backend"),
    POSTGRES("* * *([0-9]*)*", "client backend"),
    POSTGRES_HELPER("archiver"),
    POSTGRES_HELPER("autovacuum launcher"),
    POSTGRES_HELPER("autovacuum worker"),
    POSTGRES_HELPER("background writer"),
    POSTGRES_HELPER("checkpointer"),
    POSTGRES_HELPER("io worker"),
    POSTGRES_HELPER("logger"),
    POSTGRES_HELPER("logical replication launcher"),
    POSTGRES("logical replication *worker*", "logical replication worker"),
    POSTGRES_HELPER("parallel worker"),
    POSTGRES_HELPER("slotsync worker"),
    POSTGRES_HELPER("startup"),
    POSTGRES_HELPER("stats collector"),
    POSTGRES_HELPER("walreceiver"),
    POSTGRES_HELPER("walsummarizer"),
    POSTGRES_HELPER("walwriter"),
    PLAIN("nginx*", "nginx: master process"),
    PLAIN("nginx*", "nginx: worker process is shutting down"),
    PLAIN("nginx*", "nginx: worker process"),
    PLAIN("nginx*", "nginx: cache manager process"),
    PLAIN("nginx*", "nginx: cache loader process"),
    PLAIN("php*fpm*", "php-fpm: master process"),
    PLAIN("php*fpm*", "php-fpm: pool"),
    PLAIN("python*", "gunicorn: master"),
    PLAIN("python*", "gunicorn: worker"),
    PLAIN("ruby*", "puma: cluster worker"),
    PLAIN("redis-*", "redis-aof-rewrite"),
    PLAIN("redis-*", "redis-rdb-bgsave"),
    PLAIN("redis-*", "redis-rdb-to-slaves"),
};

const char *title_role(const char *executable_path, const char *title)
{
    const char *executable = text_base_name(executable_path);
    for (size_t i = 0; i < ARRAY_LENGTH(roles); i++) {
        if (fnmatch(roles[i].executable, executable, 0) == 0 && fnmatch(roles[i].title, title, 0) == 0)
            return roles[i].kept;
    }
    return "";
}

bool title_may_have_role(uint32_t pid)
{
    char path[PATH_MAX];
    if (!proc_read_link(pid, "exe", path, sizeof(path)))
        return false;
    bool matches = false;
    for (size_t i = 0; !matches && i < ARRAY_LENGTH(roles); i++)
        matches = fnmatch(roles[i].executable, text_base_name(path), 0) == 0;
    return matches;
}

const char *title_role_of(uint32_t pid, const struct title *title)
{
    char path[PATH_MAX];
    return proc_read_link(pid, "exe", path, sizeof(path)) ? title_role(path, title->text) : "";
}

void title_read(struct process_access *access, struct title *title)
{
    ssize_t bytes = process_access_read_text(access, "cmdline", title->text, sizeof(title->text));
    title->bytes = (size_t)MAX(bytes, 0);
    if (!title->bytes)
        title->text[0] = '\0';
}

/* A title leaves the rest of the command line's room padded, with zeros or with spaces. */
bool title_is_set(const struct title *title)
{
    size_t end = strlen(title->text);
    return text_ends_with(title->text, " ") || (end + 1 < title->bytes && !title->text[end + 1]);
}

bool title_may_be_in_name(const struct title *title)
{
    return !title->text[0] || strpbrk(title->text, BLANKS) || title_is_set(title);
}

static bool is_file_name(uint32_t pid, const char *name)
{
    char path[PATH_MAX];
    return proc_read_link(pid, "exe", path, sizeof(path)) && text_starts_with(text_base_name(path), name);
}

bool title_cut_name(uint32_t pid, char name[TASK_NAME_BYTES])
{
    char *blank = strpbrk(name, BLANKS);
    if (!blank || is_file_name(pid, name))
        return false;
    memset(blank, 0, (size_t)(name + TASK_NAME_BYTES - blank));
    *blank = ' ';
    return true;
}

void title_cut_thread_name(const struct process_identity *process, uint32_t tid, char name[TASK_NAME_BYTES])
{
    char *space = strpbrk(name, BLANKS);
    if (!space)
        return;
    const char *comm = process ? process_identity_label(process, "comm") : NULL;
    /* A first thread can have a name of which no report has told yet. */
    bool is_unchecked = !comm || (tid == process->pid && text_is_clean(name, strlen(name)) && strcmp(name, comm) != 0);
    if (is_unchecked || process->has_set_title)
        memset(space, 0, (size_t)(name + TASK_NAME_BYTES - space));
}
