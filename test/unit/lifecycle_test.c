#include "rig.h"

#include <dirent.h>
#include <stdio.h>
#include <string.h>

#include "base/thread.h"

static int count_entries(const char *path)
{
    DIR *folder = opendir(path);
    assert_non_null(folder);
    int count = 0;
    while (readdir(folder))
        count++;
    closedir(folder);
    return count - 2;
}

static void use_every_part(struct rig *rig)
{
    char text[256];
    snprintf(text, sizeof(text), "unix:%s/control", rig->folder);
    rig_set(rig, "control", text);
    rig_set(rig, "output", rig->folder);
}

static void a_failure_at_each_step_of_the_start_leaves_nothing(void **state)
{
    struct rig *rig = *state;
    use_every_part(rig);
    /* Once without a failure, since a sanitizer starts a thread of its own beside the first. */
    rig_start(rig);
    int threads_running = count_entries("/proc/self/task");
    rig_release(rig);
    int descriptors = count_entries("/proc/self/fd");

    int step = 0;
    for (bool has_failed = true; has_failed;) {
        struct error error = {0};
        fake.steps_until_failure = ++step;
        int status = rig_try_start(rig, &error);
        has_failed = fake.steps_until_failure == 0;
        fake.steps_until_failure = 0;
        if (has_failed)
            assert_true(status ? error.text[0] : __builtin_popcount(profiler_status(rig->profiler).failed) == 1);
        rig_release(rig);
        assert_int_equal(count_entries("/proc/self/fd"), descriptors);
        assert_int_equal(count_entries(rig->folder), 0);
        assert_int_equal(fake.engines + fake.collectors, 0);

        rig_start(rig);
        assert_int_equal(profiler_status(rig->profiler).settings.enabled, PROFILES_ALL);
        assert_eventually(count_entries("/proc/self/task") <= threads_running);
        rig_release(rig);
    }
    print_message("%d steps\n", step - 1);
    assert_true(step > 25);
}

static void a_failure_at_each_step_of_a_restart_ends_cleanly(void **state)
{
    struct rig *rig = *state;
    int descriptors = count_entries("/proc/self/fd");
    /* The first step would be the pause that ends the old window, which a real engine cannot refuse. */
    for (int step = 2, steps_left = 0; !steps_left; step++) {
        rig_start(rig);
        fake.steps_until_failure = step;
        int status = profiler_restart(rig->profiler, NULL);
        steps_left = atomic_exchange(&fake.steps_until_failure, 0);
        assert_int_equal(profiler_status(rig->profiler).state, status ? PROFILER_ENDED : PROFILER_RUNNING);
        assert_int_equal(profiler_flush(rig->profiler, -1, NULL), status);
        rig_release(rig);
        assert_int_equal(count_entries("/proc/self/fd"), descriptors);
    }
}

static void a_restart_keeps_the_settings_the_numbering_and_the_duration(void **state)
{
    struct rig *rig = *state;
    unsigned kept = PROFILES_ALL & ~PROFILE_BIT(PROFILE_LOCK);
    rig_set(rig, "duration", "4s");
    rig_start(rig);
    struct settings_change change = {.disable = ~kept, .frequency_hz = 7, .period_ns = 2 * NS_PER_S};
    assert_int_equal(profiler_change(rig->profiler, change, NULL), 0);
    rig_go_to(rig, NS_PER_S);
    assert_int_equal(profiler_restart(rig->profiler, NULL), 0);
    rig_go_to_end(rig, 3 * NS_PER_S);
    rig_go_to_end(rig, 4 * NS_PER_S);
    assert_batch(rig, 0, 0, NS_PER_S, kept);
    assert_batch(rig, 1, NS_PER_S, 3 * NS_PER_S, kept);
    assert_batch(rig, 2, 3 * NS_PER_S, 4 * NS_PER_S, kept);
    assert_int_equal(fake.last_built_frequency_hz, 7);
    assert_eventually(profiler_status(rig->profiler).end_reason == END_DURATION);
}

static void enabling_a_profile_that_was_not_chosen_adds_it(void **state)
{
    struct rig *rig = *state;
    rig_set(rig, "profiles", "cpu");
    rig_start(rig);
    struct settings_change change = {.enable = PROFILE_BIT(PROFILE_OFFCPU)};
    assert_int_equal(profiler_change(rig->profiler, change, NULL), 0);
    rig_go_to_end(rig, 5 * NS_PER_S);
    assert_batch(rig, 0, 0, 5 * NS_PER_S, PROFILE_BIT(PROFILE_CPU) | PROFILE_BIT(PROFILE_OFFCPU));
}

static void a_start_fails_when_no_collector_can(void **state)
{
    struct error error;
    fake.attach_fails = PROFILES_ALL;
    assert_int_equal(rig_try_start(*state, &error), -1);
    assert_string_equal(error.text, "no hook for cpu");
}

static void a_discarded_window_makes_no_batch(void **state)
{
    struct rig *rig = *state;
    rig_start(rig);
    rig_go_to(rig, NS_PER_S);
    profiler_discard(rig->profiler);
    assert_int_equal(profiler_flush(rig->profiler, -1, NULL), 0);
    assert_int_equal(rig_batch_count(rig), 0);
}

static void a_flush_can_be_cancelled_while_a_batch_is_stuck(void **state)
{
    struct rig *rig = *state;
    struct error error;
    rig_start(rig);
    rig_go_to(rig, NS_PER_S);
    fake.build_waits = true;
    int cancel_fd = wakeup_new(NULL);
    wakeup_signal(cancel_fd);
    assert_int_equal(profiler_flush(rig->profiler, cancel_fd, &error), -1);
    assert_non_null(strstr(error.text, "interrupted"));
    assert_true(profiler_is_building(rig->profiler));
    close(cancel_fd);
}

static void a_window_that_cannot_end_shows_as_stuck_and_a_pause_does_not(void **state)
{
    struct rig *rig = *state;
    rig_start(rig);
    fake.close_waits = PROFILE_BIT(PROFILE_CPU);
    rig_go_to_end(rig, 5 * NS_PER_S);
    rig_go_to(rig, 100 * NS_PER_S);
    assert_false(profiler_status(rig->profiler).is_stuck);
    rig_go_to(rig, 200 * NS_PER_S);
    assert_true(profiler_status(rig->profiler).is_stuck);
    fake.close_waits = 0;
    assert_eventually(!profiler_status(rig->profiler).is_stuck);
    assert_int_equal(profiler_change(rig->profiler, (struct settings_change){.disable = PROFILES_ALL}, NULL), 0);
    rig_go_to(rig, 1000 * NS_PER_S);
    assert_false(profiler_status(rig->profiler).is_stuck);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        rig_test(a_failure_at_each_step_of_the_start_leaves_nothing),
        rig_test(a_failure_at_each_step_of_a_restart_ends_cleanly),
        rig_test(a_restart_keeps_the_settings_the_numbering_and_the_duration),
        rig_test(enabling_a_profile_that_was_not_chosen_adds_it),
        rig_test(a_start_fails_when_no_collector_can),
        rig_test(a_discarded_window_makes_no_batch),
        rig_test(a_flush_can_be_cancelled_while_a_batch_is_stuck),
        rig_test(a_window_that_cannot_end_shows_as_stuck_and_a_pause_does_not),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
