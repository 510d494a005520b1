/* The folder that holds one upload's undelivered batches, one numbered file each. It is locked against other
 * processes. Thread-safe for different files; only one thread may add. */
#pragma once

#include "base/array.h"
#include "base/error.h"
#include "base/log.h"
#include "deliver/progress.h"
#include "model/batch.h"

#define SPOOL_SUFFIX ".batch"

/* Numbers, not times, give the order, so that a stepped clock cannot change it. */
struct spool_item {
    uint64_t number;    /* from 1 */
    uint64_t bytes;     /* in whole disk blocks */
    const char *suffix; /* SPOOL_SUFFIX, or why the file was set aside; static */
};

typedef ARRAY_OF(struct spool_item) spool_items;

enum spool_aside {
    SPOOL_ASIDE_CORRUPT,
    SPOOL_ASIDE_EXPIRED,
    SPOOL_ASIDE_REFUSED,
};

struct spool;

/* Opens or creates `root`/`name`, and lists its files, oldest first, in `found`, which the caller clears. */
struct spool *spool_open(const char *root, const char *name, spool_items *found, struct error *error);
void spool_close(struct spool *spool); /* accepts NULL */

const char *spool_path(const struct spool *spool);
bool spool_item_waits(const struct spool_item *item);
uint64_t spool_bytes_needed(const struct batch *batch);

/* The file is on the disk, whole, when this returns; after a failure or a crash there is none. */
int spool_add(struct spool *spool, uint64_t number, const struct batch *batch, const struct progress *progress,
              struct spool_item *item, struct error *error);
/* See spool_file_read. */
struct batch *spool_load(struct spool *spool, const struct spool_item *item, struct progress *progress,
                         struct error *error);
int spool_note_settled(struct spool *spool, const struct spool_item *item, struct item_range range, bool refused,
                       struct error *error);
void spool_set_aside(struct spool *spool, struct spool_item *item, enum spool_aside why);
void spool_remove(struct spool *spool, const struct spool_item *item);

/* Warns of batches in `root` that wait for an upload which no running Quartet has. */
void spool_warn_of_strays(const char *root, struct log *log);
