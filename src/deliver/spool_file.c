#include "deliver/spool_file.h"

#include <endian.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include "base/file.h"

#define MAGIC "QRTSPOOL"
#define BLOB_COUNT 5 /* the manifest, then the four profiles */
#define MAX_JOURNAL_RECORDS (1U << 20)
#define RECORD_REFUSED 1U

_Static_assert(PROFILE_COUNT + 1 == BLOB_COUNT, "another profile needs another version of the spool format");

/* Numbers are little-endian. Each checksum is a CRC-32. */
struct header {
    char magic[8];
    uint32_t version;
    uint32_t blob_sizes[BLOB_COUNT];
    uint64_t seq;
    uint64_t start_ns;
    uint64_t end_ns;
    uint32_t blobs_checksum;
    uint32_t checksum; /* of the bytes before it */
};

/* Version 2 has this after the five files, and then the times. A batch without times is written as version 1. */
struct times_header {
    uint32_t size;
    uint32_t checksum; /* of the times */
};

struct record {
    uint32_t first;
    uint32_t end;
    uint32_t flags;
    uint32_t checksum; /* of the bytes before it */
};

_Static_assert(sizeof(struct header) == 64 && sizeof(struct record) == 16, "the format is fixed");

#define CHECKSUM_OF(pointer) htole32((uint32_t)crc32_z(0, (const Bytef *)(pointer), sizeof(*(pointer)) - 4))
#define BLOB_AT(batch, index) ((index) ? &(batch)->profiles[(index)-1] : &(batch)->manifest)

static uint32_t blobs_checksum(const struct batch *batch)
{
    uLong checksum = 0;
    for (int i = 0; i < BLOB_COUNT; i++) {
        if (BLOB_AT(batch, i)->size)
            checksum = crc32_z(checksum, BLOB_AT(batch, i)->bytes, BLOB_AT(batch, i)->size);
    }
    return htole32((uint32_t)checksum);
}

static uint32_t times_checksum(const struct batch *batch)
{
    return htole32((uint32_t)crc32_z(0, batch->times.bytes, batch->times.size));
}

static int write_times(int fd, const struct batch *batch)
{
    struct times_header header = {htole32((uint32_t)batch->times.size), times_checksum(batch)};
    return file_write_all(fd, &header, sizeof(header)) ?: file_write_all(fd, batch->times.bytes, batch->times.size);
}

uint64_t spool_file_bytes(const struct batch *batch)
{
    return sizeof(struct header) + batch_bytes(batch) - sizeof(*batch) +
           (batch->times.size ? sizeof(struct times_header) : 0);
}

int spool_file_append(int fd, struct item_range range, bool refused)
{
    struct record record = {htole32(range.first), htole32(range.end), htole32(refused ? RECORD_REFUSED : 0), 0};
    record.checksum = CHECKSUM_OF(&record);
    return file_write_all(fd, &record, sizeof(record));
}

int spool_file_write(int fd, const struct batch *batch, const struct progress *progress)
{
    struct header header = {.version = htole32(batch->times.size ? 2 : 1),
                            .seq = htole64(batch->seq),
                            .start_ns = htole64(batch->start_ns),
                            .end_ns = htole64(batch->end_ns),
                            .blobs_checksum = blobs_checksum(batch)};
    memcpy(header.magic, MAGIC, sizeof(header.magic));
    for (int i = 0; i < BLOB_COUNT; i++)
        header.blob_sizes[i] = htole32((uint32_t)BLOB_AT(batch, i)->size);
    header.checksum = CHECKSUM_OF(&header);
    int result = file_write_all(fd, &header, sizeof(header));
    for (int i = 0; result == 0 && i < BLOB_COUNT; i++)
        result = file_write_all(fd, BLOB_AT(batch, i)->bytes, BLOB_AT(batch, i)->size);
    if (result == 0 && batch->times.size)
        result = write_times(fd, batch);
    for (size_t i = 0; result == 0 && i < progress->settled.count; i++)
        result = spool_file_append(fd, progress->settled.items[i], progress->any_refused);
    return result;
}

static int damaged(struct error *error, int code, const char *reason)
{
    error_set(error, "%s", reason);
    if (error)
        error->code = code;
    return -1;
}

static int read_header(int fd, uint64_t file_bytes, struct header *header, struct error *error)
{
    if (file_bytes < sizeof(*header))
        return damaged(error, EBADMSG, "it is cut short");
    if (file_read_at(fd, header, sizeof(*header), 0) < 0)
        return error_set_errno(error, errno, "cannot read it");
    if (memcmp(header->magic, MAGIC, sizeof(header->magic)) != 0)
        return damaged(error, EBADMSG, "it is not a spool file");
    if (header->checksum != CHECKSUM_OF(header))
        return damaged(error, EBADMSG, "its header's checksum is wrong");
    if (!header->version || le32toh(header->version) > SPOOL_FORMAT_VERSION)
        return damaged(error, ENOTSUP, "its format needs a newer Quartet");
    return 0;
}

/* A record that a crash or a full disk tore is passed over byte by byte, since whole ones may follow it. */
static int read_journal(int fd, uint64_t offset, uint64_t file_bytes, struct progress *progress, struct error *error)
{
    struct record record;
    for (uint32_t tries = 0; tries < MAX_JOURNAL_RECORDS && offset + sizeof(record) <= file_bytes; tries++) {
        if (file_read_at(fd, &record, sizeof(record), offset) < 0)
            return error_set_errno(error, errno, "cannot read it");
        bool whole = record.checksum == CHECKSUM_OF(&record);
        struct item_range range = {le32toh(record.first), le32toh(record.end)};
        if (whole && !progress_settle(progress, range, le32toh(record.flags) & RECORD_REFUSED))
            return error_no_memory(error);
        offset += whole ? sizeof(record) : 1;
    }
    return 0;
}

/* Moves the offset on. */
static int read_blob(int fd, uint64_t *offset, uint64_t file_bytes, struct blob *blob, struct error *error)
{
    if (blob->size > file_bytes - *offset)
        return damaged(error, EBADMSG, "it is cut short");
    if (blob->size && !(blob->bytes = malloc(blob->size)))
        return error_no_memory(error);
    if (file_read_at(fd, blob->bytes, blob->size, *offset) < 0)
        return error_set_errno(error, errno, "cannot read it");
    *offset += blob->size;
    return 0;
}

static int read_times(int fd, uint64_t *offset, uint64_t file_bytes, struct batch *batch, struct error *error)
{
    struct times_header header;
    if (sizeof(header) > file_bytes - *offset)
        return damaged(error, EBADMSG, "it is cut short");
    if (file_read_at(fd, &header, sizeof(header), *offset) < 0)
        return error_set_errno(error, errno, "cannot read it");
    *offset += sizeof(header);
    batch->times.size = le32toh(header.size);
    if (read_blob(fd, offset, file_bytes, &batch->times, error) < 0)
        return -1;
    return header.checksum == times_checksum(batch) ? 0 : damaged(error, EBADMSG, "its times' checksum is wrong");
}

static int read_batch(int fd, struct batch *batch, struct progress *progress, struct error *error)
{
    struct stat status;
    struct header header = {0};
    if (fstat(fd, &status) < 0)
        return error_set_errno(error, errno, "cannot read it");
    uint64_t file_bytes = S_ISREG(status.st_mode) ? (uint64_t)status.st_size : 0;
    if (read_header(fd, file_bytes, &header, error) < 0)
        return -1;
    batch->seq = le64toh(header.seq);
    batch->start_ns = le64toh(header.start_ns);
    batch->end_ns = le64toh(header.end_ns);
    uint64_t offset = sizeof(header);
    for (int i = 0; i < BLOB_COUNT; i++) {
        struct blob *blob = BLOB_AT(batch, i);
        blob->size = le32toh(header.blob_sizes[i]);
        if (read_blob(fd, &offset, file_bytes, blob, error) < 0)
            return -1;
    }
    if (header.blobs_checksum != blobs_checksum(batch))
        return damaged(error, EBADMSG, "its checksum is wrong");
    if (le32toh(header.version) == 2 && read_times(fd, &offset, file_bytes, batch, error) < 0)
        return -1;
    return read_journal(fd, offset, file_bytes, progress, error);
}

struct batch *spool_file_read(int fd, struct progress *progress, struct error *error)
{
    struct batch *batch = batch_new();
    if ((batch ? read_batch(fd, batch, progress, error) : error_no_memory(error)) == 0)
        return batch;
    batch_release(batch);
    return NULL;
}
