#include "process/kube/reply_reader.h"

#include <string.h>

#include "base/macros.h"
#include "support/test.h"

static void collect(void *documents, const json_t *document)
{
    json_array_append_new(documents, json_deep_copy(document));
}

static void assert_json(json_t *found, const char *expected)
{
    char *text = json_dumps(found, JSON_COMPACT | JSON_ENSURE_ASCII);
    assert_string_equal(text ? text : "", expected);
    free(text);
    json_decref(found);
}

static void feed_bytewise(struct reply_reader *reader, const char *text)
{
    for (; *text; text++)
        reply_reader_feed(reader, text, 1);
}

static void a_list_gives_its_items_without_their_bulk(void **state UNUSED)
{
    struct reply_reader reader = {.is_list = true, .take = collect, .context = json_array()};
    feed_bytewise(&reader, "{\"metadata\":{\"v\":\"7\",\"more\":{}}, \"items\": [{\"spec\": {\"spec\":[\"}\"]},"
                           "\"m\":{\"managedFields\":[{}],\"spec\":\"]\\\"\\\\\"}}, {\"b\":[1,\" \"]}]}\n");
    assert_json(reply_reader_finish(&reader), "{\"metadata\":{\"v\":\"7\",\"more\":{}},\"items\":[]}");
    assert_json(reader.context,
                "[{\"spec\":{},\"m\":{\"managedFields\":[],\"spec\":\"]\\\"\\\\\"}},{\"b\":[1,\" \"]}]");
}

static void what_is_cut_short_is_no_list(void **state UNUSED)
{
    static const char *const replies[] = {"", "{\"metadata\":{},\"items\":[{\"a\":1},{\"b\"", "}]<html>"};
    for (size_t i = 0; i < ARRAY_LENGTH(replies); i++) {
        struct reply_reader reader = {.is_list = true, .take = collect, .context = json_array()};
        feed_bytewise(&reader, replies[i]);
        assert_null(reply_reader_finish(&reader));
        json_decref(reader.context);
    }
}

static void a_nul_is_replaced_and_its_look_alike_is_not(void **state UNUSED)
{
    struct reply_reader reader = {.take = collect, .context = json_array()};
    feed_bytewise(&reader, "{\"\\u0000\":\"\\\\u0000\\u0000\\u0000\"}\n{\"half\":");
    assert_null(reply_reader_finish(&reader));
    assert_json(reader.context, "[{\"\\uFFFD\":\"\\\\u0000\\uFFFD\\uFFFD\"}]");
}

static void a_huge_event_costs_only_itself(void **state UNUSED)
{
    struct reply_reader reader = {.take = collect, .context = json_array()};
    feed_bytewise(&reader, "{\"many\":[");
    for (int i = 0; i < 20000; i++)
        feed_bytewise(&reader, "0,");
    feed_bytewise(&reader, "0]}\n{\"long\":\"");
    for (size_t i = 0; i < 2 * MIB; i++)
        feed_bytewise(&reader, "x");
    feed_bytewise(&reader, "\"}\n{\"next\":1}\n");
    assert_null(reply_reader_finish(&reader));
    assert_int_equal(reader.skipped, 2);
    assert_json(reader.context, "[{\"next\":1}]");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_list_gives_its_items_without_their_bulk),
        cmocka_unit_test(what_is_cut_short_is_no_list),
        cmocka_unit_test(a_nul_is_replaced_and_its_look_alike_is_not),
        cmocka_unit_test(a_huge_event_costs_only_itself),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
