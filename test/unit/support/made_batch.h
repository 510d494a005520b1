/* Small batches for the tests of delivery. */
#pragma once

#include "model/batch.h"
#include "support/test.h"

/* 2026-01-02T03:04:05.000000006Z */
#define MADE_START_NS 1767323045000000006ULL

/* Has a valid manifest, and a CPU "profile" of that many bytes, which is not pprof. */
struct batch *made_batch(uint64_t seq, size_t profile_bytes);

struct blob made_blob(const char *text);
void assert_batches_equal(const struct batch *left, const struct batch *right);

/* The folder's entries in order, hidden ones too, each followed by a space. The caller frees it. */
char *made_listing(const char *folder);
void assert_listing(const char *folder, const char *expected);
void made_file(const char *folder, const char *name, const void *bytes, size_t size);
