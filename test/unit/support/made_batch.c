#include "support/made_batch.h"

#include <dirent.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"

struct blob made_blob(const char *text)
{
    return (struct blob){(uint8_t *)strdup(text), strlen(text)};
}

struct batch *made_batch(uint64_t seq, size_t profile_bytes)
{
    struct batch *batch = batch_new();
    batch->seq = seq;
    batch->start_ns = MADE_START_NS + seq * NS_PER_S;
    batch->end_ns = batch->start_ns + NS_PER_S;
    char *manifest = text_format("{\"format_version\":1,\"seq\":%" PRIu64 ",\"start_ns\":%" PRIu64
                                 ",\"end_ns\":%" PRIu64 ",\"profiles\":[\"cpu.pb.gz\"]}",
                                 seq, batch->start_ns, batch->end_ns);
    batch->manifest = (struct blob){(uint8_t *)manifest, strlen(manifest)};
    batch->profiles[PROFILE_CPU] = (struct blob){malloc(profile_bytes), profile_bytes};
    memset(batch->profiles[PROFILE_CPU].bytes, 'a' + (int)(seq % 26), profile_bytes);
    return batch;
}

static void assert_blobs_equal(const struct blob *left, const struct blob *right)
{
    assert_int_equal(left->size, right->size);
    if (left->size)
        assert_memory_equal(left->bytes, right->bytes, left->size);
}

void assert_batches_equal(const struct batch *left, const struct batch *right)
{
    assert_true(left && right && left->seq == right->seq && left->start_ns == right->start_ns &&
                left->end_ns == right->end_ns);
    for (int kind = 0; left && right && kind <= PROFILE_COUNT; kind++)
        assert_blobs_equal(kind ? &left->profiles[kind - 1] : &left->manifest,
                           kind ? &right->profiles[kind - 1] : &right->manifest);
    if (left && right)
        assert_blobs_equal(&left->times, &right->times);
}

char *made_listing(const char *folder)
{
    char *text;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    struct dirent **entries;
    int count = scandir(folder, &entries, NULL, alphasort);
    assert_true(count >= 0);
    for (int i = 0; i < count; i++) {
        if (strspn(entries[i]->d_name, ".") < strlen(entries[i]->d_name))
            fprintf(out, "%s ", entries[i]->d_name);
        free(entries[i]);
    }
    free(entries);
    fclose(out);
    return text;
}

void assert_listing(const char *folder, const char *expected)
{
    char *listing = made_listing(folder);
    assert_string_equal(listing, expected);
    free(listing);
}

void made_file(const char *folder, const char *name, const void *bytes, size_t size)
{
    char *path = text_format("%s/%s", folder, name);
    FILE *file = fopen(path, "we");
    assert_non_null(file);
    assert_int_equal(fwrite(bytes, 1, size, file), size);
    fclose(file);
    free(path);
}
