/*
 * When two open files are the same
 *
 * What is worked out from one file serves every process that maps the same one, in whichever container. Equal contents
 * would not do: the owner of the copy that is read could change it afterwards, and put its time back. So two files are
 * the same only if they are one inode.
 *
 * Each container has an overlay of its own, with its own device number, over the inodes of its image. There the inode
 * is known by its number and its times of birth and last change, which the overlay passes on and no process can set.
 * A write through an overlay goes to a new inode, which open descriptors follow; its time of birth gives it away.
 */
#include <linux/magic.h>
#include <string.h>
#include <sys/sysmacros.h>
#include <xxhash.h>

#include "base/random.h"
#include "elf/file/state.h"

struct file_origin origin_find(int fd, const struct elf_copy *copy)
{
    const struct file_version *version = &copy->version;
    /* A file server can claim any times, and an image of a file system has none of birth. */
    bool is_layered = version->born_ns && !copy->may_stall && !major(version->device) &&
                      safe_file_system(fd) == OVERLAYFS_SUPER_MAGIC;
    return (struct file_origin){.device = is_layered ? 0 : version->device,
                                .inode = version->inode,
                                .born_ns = version->born_ns,
                                .changed_ns = is_layered ? version->changed_ns : 0,
                                .modified_ns = version->modified_ns,
                                .size = version->size};
}

/* Unknown to targets, so that none can make a file whose identity collides with another's. */
static uint64_t seed;

static void choose_seed(void)
{
    seed = random_bits();
}

struct elf_identity origin_identity(const struct elf_file *file, const void *head, const void *tail, size_t edge_bytes)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, choose_seed);
    /* The contents tell apart most files that were rewritten within one tick of the clock. */
    XXH128_hash_t parts[] = {
        XXH3_128bits_withSeed(&file->origin, sizeof(file->origin), seed),
        XXH3_128bits_withSeed(head, edge_bytes, seed),
        XXH3_128bits_withSeed(tail, edge_bytes, seed),
    };
    XXH128_hash_t hash = XXH3_128bits_withSeed(parts, sizeof(parts), seed);
    return (struct elf_identity){hash.low64, hash.high64};
}

struct elf_identity origin_add_build_id(struct elf_identity identity, const char *build_id)
{
    return (struct elf_identity){identity.low ^ XXH3_64bits_withSeed(build_id, strlen(build_id), seed), identity.high};
}

bool elf_file_is_same(const struct elf_file *left, const struct elf_file *right)
{
    if (!left || !right || left->image || right->image)
        return left == right;
    return memcmp(&left->origin, &right->origin, sizeof(left->origin)) == 0 &&
           memcmp(&left->identity, &right->identity, sizeof(left->identity)) == 0;
}
