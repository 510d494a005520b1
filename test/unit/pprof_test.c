#include "support/test.h"

#include <stdlib.h>
#include <string.h>
#include <zlib.h>

#include "pprof/copy.h"
#include "pprof/decode.h"
#include "pprof/encode.h"
#include "pprof/gzip.h"
#include "proto/profile.pb-c.h"

static struct pprof *new_cpu_profile(void)
{
    const struct profile_format *format = &profile_formats[PROFILE_CPU];
    return pprof_new(&(struct pprof_header){format->values, 2, 1, format->period, 10101010, 1700000000, 5000});
}

static uint32_t add_named_location(struct pprof *profile, const char *name, const char *module)
{
    struct pprof_mapping mapping = {.start = 0x1000, .limit = 0x9000, .file_name = pprof_add_string(profile, module)};
    struct pprof_function function = {.name = pprof_add_string(profile, name)};
    struct pprof_line line = {pprof_add_function(profile, &function), 42};
    return pprof_add_location(profile, pprof_add_mapping(profile, &mapping), 0x1234, &line, 1);
}

static struct pprof *new_example(size_t sample_count)
{
    struct pprof *profile = new_cpu_profile();
    add_named_location(profile, "unused", "/lib/unused.so");
    uint32_t stack[] = {add_named_location(profile, "leaf\x1b[2J", "/lib/libc.so"),
                        add_named_location(profile, "main", "/bin/app")};
    for (size_t i = 0; i < sample_count; i++) {
        struct pprof_label labels[] = {
            {.key = pprof_add_string(profile, "tid"), .number = (int64_t)i % 3},
            {.key = pprof_add_string(profile, "comm"), .text = pprof_add_string(profile, "app")},
        };
        pprof_add_sample(profile, &(struct pprof_sample){stack, 2, (int64_t[]){(int64_t)i, -7}, labels, 2});
    }
    return profile;
}

static const char *frame_name(const struct pprof *profile, uint32_t location_id)
{
    uint32_t function_id = pprof_location_at(profile, location_id).lines[0].function_id;
    return pprof_string(profile, pprof_function_at(profile, function_id)->name);
}

static void protobuf_c_reads_the_streamed_pieces_as_one_profile(UNUSED void **state)
{
    struct pprof *profile = new_example(20000);
    struct blob gzipped, plain;
    assert_int_equal(pprof_encode(profile, &gzipped, NULL), 0);
    assert_int_equal(gzip_unpack(gzipped.bytes, gzipped.size, &plain, NULL), 0);
    Perftools__Profiles__Profile *read = perftools__profiles__profile__unpack(NULL, plain.size, plain.bytes);
    assert_non_null(read);
    assert_string_equal(read->string_table[0], "");
    assert_string_equal(read->string_table[read->default_sample_type], "cpu");
    assert_int_equal(read->time_nanos, 1700000000);
    assert_int_equal(read->n_sample, 20000);
    assert_int_equal(read->sample[19999]->value[0], 19999);
    assert_int_equal(read->sample[19999]->label[0]->num, 1);
    assert_string_equal(read->string_table[read->sample[0]->label[0]->num_unit], "tid");
    assert_string_equal(read->string_table[read->function[1]->name], "leaf\xef\xbf\xbd[2J");
    assert_true(read->mapping[0]->has_functions);
    perftools__profiles__profile__free_unpacked(read, NULL);
    free(plain.bytes);
    free(gzipped.bytes);
    pprof_free(profile);
}

static void a_copied_sample_brings_only_what_it_uses(UNUSED void **state)
{
    struct pprof *original = new_example(3);
    struct blob gzipped;
    assert_int_equal(pprof_encode(original, &gzipped, NULL), 0);
    struct pprof *from = pprof_decode(gzipped.bytes, gzipped.size, NULL);
    struct pprof *to = pprof_new(pprof_get_header(from));
    struct pprof_copier *copier = pprof_copier_new(to, from);
    struct pprof_sample sample = pprof_sample_at(from, 0);
    pprof_copy_sample(copier, &sample);

    sample = pprof_sample_at(to, 0);
    assert_string_equal(frame_name(to, sample.location_ids[1]), "main");
    assert_int_equal(sample.values[1], -7);
    assert_int_equal(sample.label_count, 2);
    assert_string_equal(pprof_string(to, sample.labels[0].key), "tid");
    assert_string_equal(pprof_string(to, pprof_mapping_at(to, 1)->file_name), "/bin/app");
    assert_int_equal(pprof_find_string(to, "unused"), 0);
    assert_int_equal(pprof_get_header(to)->period, 10101010);
    pprof_copier_free(copier);
    pprof_free(to);
    pprof_free(from);
    pprof_free(original);
    free(gzipped.bytes);
}

static void reads_unpacked_lists_and_sparse_ids(UNUSED void **state)
{
    static const char bytes[] = "\x32\x00\x32\x01n\x32\x01g"        /* strings "", "n", "g" */
                                "\x12\x06\x08\x63\x08\x63\x10\x05"  /* sample: locations 99, 99; value 5 */
                                "\x22\x06\x08\x63\x22\x02\x08\x07"  /* location 99 in function 7 */
                                "\x2a\x04\x08\x07\x10\x02"          /* function 7 is "g" */
                                "\x0a\x02\x08\x01\xa5\x06\1\2\3\4"; /* sample type "n"; an unknown field */
    struct pprof *profile = pprof_decode(bytes, sizeof(bytes) - 1, NULL);
    assert_non_null(profile);
    struct pprof_sample sample = pprof_sample_at(profile, 0);
    assert_int_equal(sample.depth, 2);
    assert_int_equal(sample.values[0], 5);
    assert_string_equal(frame_name(profile, sample.location_ids[1]), "g");
    pprof_free(profile);
}

static void every_truncation_is_refused(UNUSED void **state)
{
    struct pprof *profile = new_example(3);
    struct blob blobs[2];
    assert_int_equal(pprof_encode(profile, &blobs[0], NULL), 0);
    assert_int_equal(gzip_unpack(blobs[0].bytes, blobs[0].size, &blobs[1], NULL), 0);
    for (size_t i = 0; i < ARRAY_LENGTH(blobs); i++) {
        for (size_t size = 0; size < blobs[i].size; size++) {
            struct error error = {0};
            assert_null(pprof_decode(blobs[i].bytes, size, &error));
            assert_true(error.text[0]);
        }
        free(blobs[i].bytes);
    }
    pprof_free(profile);
}

static void a_damaged_byte_gives_an_error_or_a_profile_that_resolves(UNUSED void **state)
{
    struct pprof *profile = new_example(3);
    struct blob gzipped, plain;
    assert_int_equal(pprof_encode(profile, &gzipped, NULL), 0);
    assert_int_equal(gzip_unpack(gzipped.bytes, gzipped.size, &plain, NULL), 0);
    free(gzipped.bytes);
    size_t refused = 0;
    for (size_t bit = 0; bit < plain.size * 8; bit++) {
        plain.bytes[bit / 8] ^= 1 << bit % 8;
        struct pprof *read = pprof_decode(plain.bytes, plain.size, NULL);
        refused += !read;
        for (size_t i = 0; read && i < pprof_sample_count(read); i++) {
            struct pprof_sample sample = pprof_sample_at(read, i);
            for (size_t frame = 0; frame < sample.depth; frame++)
                assert_in_range(sample.location_ids[frame], 1, pprof_location_count(read));
        }
        pprof_free(read);
        plain.bytes[bit / 8] ^= 1 << bit % 8;
    }
    assert_true(refused > 0);
    free(plain.bytes);
    pprof_free(profile);
}

static void a_bomb_is_refused(UNUSED void **state)
{
    uint8_t *zeros = calloc(1, MIB), *bomb = malloc(MIB);
    z_stream zlib = {.next_out = bomb, .avail_out = MIB};
    assert_int_equal(deflateInit2(&zlib, 9, Z_DEFLATED, 31, 8, Z_RLE), Z_OK);
    for (int i = 0; i < 32; i++) {
        zlib.next_in = zeros;
        zlib.avail_in = MIB;
        deflate(&zlib, i == 31 ? Z_FINISH : Z_NO_FLUSH);
    }
    struct error error;
    assert_null(pprof_decode(bomb, zlib.total_out, &error));
    assert_non_null(strstr(error.text, "bomb"));
    deflateEnd(&zlib);
    free(bomb);
    free(zeros);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(protobuf_c_reads_the_streamed_pieces_as_one_profile),
        cmocka_unit_test(a_copied_sample_brings_only_what_it_uses),
        cmocka_unit_test(reads_unpacked_lists_and_sparse_ids),
        cmocka_unit_test(every_truncation_is_refused),
        cmocka_unit_test(a_damaged_byte_gives_an_error_or_a_profile_that_resolves),
        cmocka_unit_test(a_bomb_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
