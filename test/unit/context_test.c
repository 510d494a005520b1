/* A sample's context: how it is made, and what a set and a ledger of waits do with it. */
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "collect/wait_ledger.h"
#include "model/context_reading.h"
#include "process/resource.h"
#include "support/test.h"

#define TRACE "0123456789abcdef0123456789abcdef"

static void add(struct context_reading *reading, const char *key, const char *value)
{
    context_reading_add_label(reading, "go_", key, strlen(key), value, strlen(value));
}

static void only_a_whole_id_is_taken_for_one(void **state UNUSED)
{
    struct context_reading reading = {0};
    add(&reading, "traceID", "0123456789ABCDEF0123456789abcdef");
    add(&reading, "span_id", "a2");
    add(&reading, "span id", "18446744073709551616");
    add(&reading, "local root span id", "255");
    add(&reading, "profile_id", "0000000000000000");
    add(&reading, "trace", "a\tb");
    struct sample_context context = context_reading_finish(&reading);
    assert_string_equal(context.trace_id, TRACE);
    assert_string_equal(context.span_id, "");
    assert_string_equal(context.root_span_id, "00000000000000ff");
    assert_string_equal(context.labels, "go_\nspan id\t18446744073709551616\nspan_id\ta2\ntrace\ta\uFFFDb");
}

static void the_labels_that_stay_do_not_depend_on_their_order(void **state UNUSED)
{
    for (int step = 1; step < 11; step++) {
        struct context_reading reading = {0};
        for (int i = 0; i < 11; i++)
            add(&reading, (char[]){(char)('a' + i * step % 11), '\0'}, "1");
        add(&reading, "b", "2");
        assert_true(reading.is_cut);
        assert_string_equal(context_reading_finish(&reading).labels,
                            "go_\na\t1\nb\t2\nc\t1\nd\t1\ne\t1\nf\t1\ng\t1\nh\t1");
    }
}

static struct sample_key key_of_request(struct sample_set *set, unsigned number, bool is_slow)
{
    char id[TRACE_ID_DIGITS + 1];
    snprintf(id, sizeof(id), "%032x", number);
    struct sample_key key = {.stack = sample_set_add_marker(set, MARKER_UNKNOWN), .variant = WAIT_TIMER};
    sample_set_put_context(set, &key, (struct sample_context){.labels = "go_\nroute\t/", .trace_id = id}, is_slow);
    return key;
}

static void endless_requests_lose_only_their_ids_and_leave_room_for_slow_ones(void **state UNUSED)
{
    struct sample_set *set = sample_set_new(256 * KIB);
    uint64_t without_id = 0;
    for (unsigned number = 1; number <= 20000; number++) {
        struct sample_key key = key_of_request(set, number, false);
        sample_set_values(set, key)[0]++;
        without_id += !sample_set_context(set, key).trace_id;
        assert_string_equal(sample_set_context(set, key).labels, "go_\nroute\t/");
    }
    assert_in_range(without_id, 10000, 19900);
    assert_int_equal(sample_set_counters(set)->contexts_dropped, without_id);
    assert_int_equal(sample_set_counters(set)->overflow, 0);
    assert_in_range(sample_set_bytes(set), 0, 256 * KIB);
    assert_non_null(sample_set_context(set, key_of_request(set, 30000, true)).trace_id);
    assert_null(sample_set_context(set, key_of_request(set, 30001, false)).trace_id);
    assert_non_null(sample_set_context(set, key_of_request(set, 30001, false)).trace_id);
    sample_set_free(set);
}

static void a_request_that_was_drawn_once_gets_only_its_own_wait(void **state UNUSED)
{
    struct wait_ledger *ledger = wait_ledger_new(NULL, MIB);
    struct sample_set *set = wait_ledger_set(ledger);
    struct sample_key once = key_of_request(set, 1, false), twice = key_of_request(set, 2, false);
    const struct sample_key drawn[] = {once, twice, twice};
    for (size_t i = 0; i < ARRAY_LENGTH(drawn); i++)
        wait_ledger_add_wait(ledger, 1, drawn[i], (struct wait_total){1, NS_PER_MS, 0}, 50);
    wait_ledger_add_total(ledger, 1, sample_set_without_context(set, once),
                          (struct wait_total){150, 150 * NS_PER_MS, 0}, false);
    set = wait_ledger_settle(ledger, NS_PER_S);
    assert_int_equal(sample_set_values(set, once)[WAIT_VALUE_BLOCKED], NS_PER_MS);
    assert_int_equal(sample_set_values(set, twice)[WAIT_VALUE_BLOCKED], 100 * NS_PER_MS);
    int64_t all_ns = 0;
    for (size_t i = 0; i < sample_set_row_count(set); i++)
        all_ns += sample_set_row(set, i)->values[WAIT_VALUE_BLOCKED];
    assert_int_equal(all_ns, 150 * NS_PER_MS);
    sample_set_free(set);
}

static void a_resource_keeps_the_services_attributes_first_and_a_mistake_voids_them(void **state UNUSED)
{
    static const char many[] =
        "OTEL_RESOURCE_ATTRIBUTES=a=1,b=1,c=1,d=1,e=1,f=1,g=1,h=1,service.version=2,service.name=x";
    struct resource_attributes *attributes = resource_attributes_from_environment(many, sizeof(many) - 1);
    assert_string_equal(attributes->service_name, "x");
    assert_int_equal(attributes->labels.count, MAX_RESOURCE_LABELS);
    assert_string_equal(attributes->labels.items[0].key, "service.version");
    resource_attributes_release(attributes);

    static const char mistaken[] = "OTEL_RESOURCE_ATTRIBUTES=a=1,b=%2\0OTEL_SERVICE_NAME=y";
    attributes = resource_attributes_from_environment(mistaken, sizeof(mistaken) - 1);
    assert_string_equal(attributes->service_name, "y");
    assert_int_equal(attributes->labels.count, 0);
    resource_attributes_release(attributes);
}

/* In an hour of samples. */
static unsigned count_searches(struct resource *resource)
{
    unsigned count = 0;
    for (uint64_t second = 1; second <= 3600; second++) {
        resource_note_sample(resource);
        if (resource_take_turn(resource, second * NS_PER_S)) {
            resource_read_published_at(resource, 0);
            count++;
        }
    }
    return count;
}

static void only_a_program_with_signs_of_an_sdk_has_its_mappings_searched_again(void **state UNUSED)
{
    for (int was_found_running = 0; was_found_running <= 1; was_found_running++) {
        struct process_access *ended = process_access_new((uint32_t)getpid());
        process_access_end(ended);
        struct resource *resource = resource_new((uint32_t)getpid(), ended);
        if (was_found_running)
            resource_read_published_at(resource, 0);
        assert_int_equal(count_searches(resource), !was_found_running);
        resource_expect_published(resource);
        assert_in_range(count_searches(resource), 10, 20);
        resource_release(resource);
        process_access_release(ended);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_a_whole_id_is_taken_for_one),
        cmocka_unit_test(the_labels_that_stay_do_not_depend_on_their_order),
        cmocka_unit_test(endless_requests_lose_only_their_ids_and_leave_room_for_slow_ones),
        cmocka_unit_test(a_request_that_was_drawn_once_gets_only_its_own_wait),
        cmocka_unit_test(a_resource_keeps_the_services_attributes_first_and_a_mistake_voids_them),
        cmocka_unit_test(only_a_program_with_signs_of_an_sdk_has_its_mappings_searched_again),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
