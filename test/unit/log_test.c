#include "base/log.h"

#include <pthread.h>
#include <stdio.h>

#include "support/test.h"

struct written {
    int count;
    char last[64];
};

static void keep(void *context, enum log_level level UNUSED, const char *message)
{
    struct written *written = context;
    written->count++;
    snprintf(written->last, sizeof(written->last), "%s", message);
}

static void messages_past_the_level_are_left_out(void **state)
{
    (void)state;
    struct written written = {0};
    struct log *log = log_new(LOG_LEVEL_WARNING, keep, &written);
    log_warning(log, "kept %d", 1);
    log_info(log, "left out");
    log_error(NULL, "goes nowhere");
    assert_int_equal(written.count, 1);
    assert_string_equal(written.last, "kept 1");
    log_free(log);
}

static void a_name_cannot_send_controls_to_the_terminal(void **state)
{
    (void)state;
    struct written written = {0};
    struct log *log = log_new(LOG_LEVEL_INFO, keep, &written);
    log_info(log, "name %s", "\x1b[2J\n");
    assert_string_equal(written.last, "name \xef\xbf\xbd[2J\xef\xbf\xbd");
    log_free(log);
}

static void a_flood_of_one_message_does_not_silence_another(void **state)
{
    (void)state;
    struct written written = {0};
    struct log *log = log_new(LOG_LEVEL_INFO, keep, &written);
    for (int i = 0; i < 1000; i++)
        log_warning(log, "flood %d", i);
    assert_in_range(written.count, 1, 10);
    log_warning(log, "another");
    assert_string_equal(written.last, "another");
    log_free(log);
}

static void *write_many(void *log)
{
    for (int i = 0; i < 2000; i++)
        log_debug(log, "detail %d", i);
    return NULL;
}

static void the_writer_is_never_called_by_two_threads_at_once(void **state)
{
    (void)state;
    struct written written = {0};
    struct log *log = log_new(LOG_LEVEL_DEBUG, keep, &written);
    pthread_t other;
    assert_int_equal(pthread_create(&other, NULL, write_many, log), 0);
    write_many(log);
    pthread_join(other, NULL);
    assert_int_equal(written.count, 4000);
    log_free(log);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(messages_past_the_level_are_left_out),
        cmocka_unit_test(a_name_cannot_send_controls_to_the_terminal),
        cmocka_unit_test(a_flood_of_one_message_does_not_silence_another),
        cmocka_unit_test(the_writer_is_never_called_by_two_threads_at_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
