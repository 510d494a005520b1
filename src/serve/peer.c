#include "serve/peer.h"

#include <limits.h>
#include <linux/capability.h>
#include <linux/openat2.h>
#include <pwd.h>
#include <stdio.h>
#include <string.h>
#include <sys/fsuid.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"
#include "base/thread.h"
#include "deliver/batch_folder.h"

#define NOBODY 65534

int peer_of_socket(struct peer *peer, int fd)
{
    struct ucred credentials;
    *peer = (struct peer){.has_own_groups = true};
    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &credentials, &(socklen_t){sizeof(credentials)}))
        return -1;
    socklen_t bytes = 0;
    if (getsockopt(fd, SOL_SOCKET, SO_PEERGROUPS, NULL, &bytes) &&
        (errno != ERANGE || !array_reserve(&peer->groups, bytes / sizeof(gid_t)) ||
         getsockopt(fd, SOL_SOCKET, SO_PEERGROUPS, peer->groups.items, &bytes)))
        return -1;
    peer->groups.count = bytes / sizeof(gid_t);
    peer->pid = credentials.pid;
    peer->is_outside = !credentials.pid;
    peer->uid = credentials.uid;
    peer->gid = credentials.gid;
    peer->is_known = true;
    return 0;
}

/* A pipe does not say who wrote to it, but only its owner could have. */
int peer_of_pipe(struct peer *peer, int fd)
{
    struct stat status;
    *peer = (struct peer){0};
    if (fstat(fd, &status))
        return -1;
    peer->is_known = S_ISSOCK(status.st_mode) || !(status.st_mode & (S_IWGRP | S_IWOTH));
    peer->uid = status.st_uid;
    peer->gid = getegid();
    if (peer->uid != geteuid()) {
        char texts[4096];
        struct passwd entry;
        struct passwd *found = NULL;
        getpwuid_r(peer->uid, &entry, texts, sizeof(texts), &found);
        peer->gid = found ? found->pw_gid : NOBODY;
        peer->has_own_groups = true;
    }
    return 0;
}

void peer_clear(struct peer *peer)
{
    array_clear(&peer->groups);
}

bool peer_is_allowed(const struct peer *peer)
{
    return peer->uid == 0 || peer->uid == geteuid();
}

static bool is_in_group(const struct peer *peer, gid_t group)
{
    for (size_t i = 0; i < peer->groups.count; i++)
        if (peer->groups.items[i] == group)
            return true;
    return group == peer->gid;
}

static bool has_group_that_peer_lacks(const struct peer *peer)
{
    int count = getgroups(0, NULL);
    gid_t *groups = calloc((size_t)count + 1, sizeof(*groups));
    bool has_one = !groups || getgroups(count, groups) < 0;
    for (int i = 0; i < count && !has_one; i++)
        has_one = !is_in_group(peer, groups[i]);
    free(groups);
    return has_one;
}

/* Each of these calls changes the calling thread alone, which is why the first bypasses the C library. */
static int take_identity(const struct peer *peer)
{
    if (peer->has_own_groups && syscall(SYS_setgroups, peer->groups.count, peer->groups.items) &&
        has_group_that_peer_lacks(peer))
        return -1;
    setfsgid(peer->gid);
    setfsuid(peer->uid);
    errno = EPERM;
    return (uid_t)setfsuid((uid_t)-1) == peer->uid && is_in_group(peer, (gid_t)setfsgid((gid_t)-1)) ? 0 : -1;
}

static bool shares_user_namespace(pid_t pid)
{
    char path[48];
    struct stat theirs;
    struct stat ours;
    snprintf(path, sizeof(path), "/proc/%d/ns/user", pid);
    return stat(path, &theirs) || stat("/proc/self/ns/user", &ours) || theirs.st_ino == ours.st_ino;
}

/* Only root keeps any: another user could connect, and then borrow the capabilities of a set-user-ID program. */
static int limit_capabilities(const struct peer *peer)
{
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, peer->pid};
    struct __user_cap_data_struct allowed[_LINUX_CAPABILITY_U32S_3] = {0};
    struct __user_cap_data_struct own[_LINUX_CAPABILITY_U32S_3] = {0};
    if (peer->uid == 0 && (!peer->pid || shares_user_namespace(peer->pid)) && syscall(SYS_capget, &header, allowed))
        return -1;
    header.pid = 0;
    if (syscall(SYS_capget, &header, own))
        return -1;
    for (size_t i = 0; i < ARRAY_LENGTH(own); i++)
        own[i].effective &= allowed[i].effective;
    return (int)syscall(SYS_capset, &header, own);
}

/* Anyone may read this list. Its IDs differ between mount namespaces, and its paths start at the process's root. */
static bool has_same_mounts(pid_t pid)
{
    char path[48];
    snprintf(path, sizeof(path), "/proc/%d/mountinfo", pid);
    int theirs = open(path, O_RDONLY | O_CLOEXEC);
    int ours = open("/proc/self/mountinfo", O_RDONLY | O_CLOEXEC);
    bool is_same = theirs >= 0 && ours >= 0;
    for (ssize_t count = 1; is_same && count;) {
        char texts[2][4096];
        count = read(ours, texts[0], sizeof(texts[0]));
        is_same = count >= 0 && read(theirs, texts[1], sizeof(texts[1])) == count &&
                  memcmp(texts[0], texts[1], (size_t)count) == 0;
    }
    file_close(&theirs);
    file_close(&ours);
    return is_same;
}

static int open_root(const struct peer *peer)
{
    if (peer && peer->pid) {
        char path[48];
        snprintf(path, sizeof(path), "/proc/%d/root", peer->pid);
        int fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
        if (fd >= 0 || errno != EACCES)
            return fd;
        /* Quartet may not look into the peer, so its own root serves only if that is the same one. */
        if (!has_same_mounts(peer->pid)) {
            errno = EACCES;
            return -1;
        }
    }
    return open("/", O_PATH | O_DIRECTORY | O_CLOEXEC);
}

/* A link such as /proc/self/fd/N would lead to what Quartet has open, in any container. */
static int open_below(int root_fd, const char *path, int flags)
{
    struct open_how how = {.flags = flags | O_DIRECTORY | O_CLOEXEC,
                           .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS};
    int fd;
    int tries = 0;
    do
        fd = (int)syscall(SYS_openat2, root_fd, path, &how, sizeof(how));
    while (fd < 0 && errno == EAGAIN && ++tries < 16);
    return fd;
}

static int create_below(int root_fd, const char *folder)
{
    int parent_fd = open_below(root_fd, "/", O_PATH);
    for (size_t length = 0; parent_fd >= 0 && folder[length += strspn(folder + length, "/")];) {
        char path[PATH_MAX];
        length += strcspn(folder + length, "/");
        snprintf(path, sizeof(path), "%.*s", (int)length, folder);
        int fd = open_below(root_fd, path, O_PATH);
        if (fd < 0 && errno == ENOENT && (mkdirat(parent_fd, text_base_name(path), 0777) == 0 || errno == EEXIST))
            fd = open_below(root_fd, path, O_PATH);
        file_close(&parent_fd);
        parent_fd = fd;
    }
    int folder_fd = parent_fd < 0 ? -1 : openat(parent_fd, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    file_close(&parent_fd);
    return folder_fd;
}

struct errand {
    const struct peer *peer;
    const char *folder;
    const struct batch *batch;
    char *name;
    size_t name_bytes;
    struct error *error;
    int status;
};

static void *run_errand(void *argument)
{
    struct errand *errand = argument;
    const struct peer *peer = errand->peer;
    int folder_fd = -1;
    int root_fd = open_root(peer);
    if (root_fd < 0)
        error_set_errno(errand->error, errno, "cannot reach the client's root folder to write to %s", errand->folder);
    else if (peer && ((peer->uid != 0 && take_identity(peer)) || limit_capabilities(peer)))
        error_set_errno(errand->error, errno, "cannot act with the rights of user %u", peer->uid);
    else if ((folder_fd = create_below(root_fd, errand->folder)) < 0)
        error_set_errno(errand->error, errno, "cannot write to %s", errand->folder);
    else if ((errand->status =
                  batch_folder_write(folder_fd, errand->batch, errand->name, errand->name_bytes, errand->error)))
        error_prefix(errand->error, "%s", errand->folder);
    file_close(&folder_fd);
    file_close(&root_fd);
    return NULL;
}

int peer_write_batch(const struct peer *peer, const char *folder, const struct batch *batch, char *name,
                     size_t name_bytes, struct error *error)
{
    if (peer && !peer->is_known)
        return error_set(error, "others than its owner can write to the control FIFO, so it cannot name a folder");
    if (peer && peer->is_outside)
        return error_set(error, "the client is outside Quartet's PID namespace, so its folders cannot be reached; "
                                "name none to write to the output folder, or run the client inside");
    /* A thread of its own, so that the rights that it gives up never have to be taken back. */
    struct errand errand = {peer, folder, batch, name, name_bytes, error, -1};
    int was_dumpable = prctl(PR_GET_DUMPABLE);
    pthread_t thread;
    if (thread_start(&thread, "quartet-peer", run_errand, &errand, error))
        return -1;
    pthread_join(thread, NULL);
    /* Any thread's change of identity clears this for the whole process. */
    if (was_dumpable == 1)
        prctl(PR_SET_DUMPABLE, 1);
    return errand.status;
}
