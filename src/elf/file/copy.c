/* The one copy of a file that is held open: reading it, and changing over to another. */
#include <errno.h>
#include <string.h>

#include "base/macros.h"
#include "elf/file/state.h"
#include "elf/safe_file.h"

#define SWAP_PATIENCE_NS (50 * NS_PER_MS)

static pthread_rwlock_t *lock_for_reading(const struct elf_file *file)
{
    pthread_rwlock_t *lock = (pthread_rwlock_t *)&file->copy_lock;
    pthread_rwlock_rdlock(lock);
    return lock;
}

int elf_file_fd(const struct elf_file *file)
{
    return file->copy.fd;
}

int elf_file_status(const struct elf_file *file, struct stat *status)
{
    pthread_rwlock_t *lock = lock_for_reading(file);
    int result = safe_file_status(file->copy.fd, status);
    pthread_rwlock_unlock(lock);
    return result;
}

enum change {
    UNCHANGED,
    COPIED_UP,
    REWRITTEN
};

/* The change time would not do: deleting or renaming the file moves it too. */
static enum change find_change(const struct elf_file *file)
{
    struct file_version now;
    if (safe_file_version(file->copy.fd, &now) != 0 || now.size != file->size ||
        now.modified_ns != file->copy.version.modified_ns)
        return REWRITTEN;
    return !file->origin.device && now.born_ns != file->origin.born_ns ? COPIED_UP : UNCHANGED;
}

static enum change lock_and_find_change(const struct elf_file *file)
{
    pthread_rwlock_t *lock = lock_for_reading(file);
    enum change change = file->image || file->read_lent ? UNCHANGED : find_change(file);
    pthread_rwlock_unlock(lock);
    return change;
}

bool elf_file_changed(const struct elf_file *file)
{
    return lock_and_find_change(file) != UNCHANGED;
}

bool elf_file_was_copied_up(const struct elf_file *file)
{
    return !file->origin.device && lock_and_find_change(file) == COPIED_UP;
}

int elf_file_read(const struct elf_file *file, uint64_t offset, void *bytes, size_t count)
{
    if (!in_file(file, offset, count)) {
        errno = ENODATA;
        return -1;
    }
    if (file->image) {
        memcpy(bytes, file->image + offset, count);
        return 0;
    }
    pthread_rwlock_t *lock = lock_for_reading(file);
    int result = file->read_lent ? file->read_lent(file, offset, bytes, count)
                                 : safe_file_read(file->copy.fd, file->copy.may_stall, bytes, count, offset);
    /* Checked after the read, so that no byte of another build is ever returned. */
    if (result == 0 && !file->read_lent && find_change(file) != UNCHANGED) {
        errno = ESTALE;
        result = -1;
    }
    pthread_rwlock_unlock(lock);
    if (result != 0)
        ((struct elf_file *)file)->failed_reads++;
    return result;
}

unsigned elf_file_failed_reads(const struct elf_file *file)
{
    return file->failed_reads;
}

int elf_file_begin_loan(const struct elf_file *file, unsigned *swaps)
{
    lock_for_reading(file);
    *swaps = file->swaps;
    return file->copy.may_stall ? -1 : file->copy.fd;
}

void elf_file_end_loan(const struct elf_file *file)
{
    pthread_rwlock_unlock((pthread_rwlock_t *)&file->copy_lock);
}

bool elf_file_swap_copies(struct elf_file *file, struct elf_file *twin)
{
    if (!file || file->image || !elf_file_is_same(file, twin))
        return false;
    /* A reader may be waiting for a file server. */
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    uint64_t end_ns = (uint64_t)now.tv_nsec + SWAP_PATIENCE_NS;
    struct timespec end = {now.tv_sec + (time_t)(end_ns / NS_PER_S), (long)(end_ns % NS_PER_S)};
    if (pthread_rwlock_timedwrlock(&file->copy_lock, &end) != 0)
        return false;
    struct elf_copy former = file->copy;
    file->copy = twin->copy;
    twin->copy = former;
    file->swaps++;
    pthread_rwlock_unlock(&file->copy_lock);
    return true;
}
