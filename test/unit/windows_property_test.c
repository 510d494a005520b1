/* Under random commands at random times, each profile's windows cover just the time for which it was enabled. */
#include "rig.h"

#include <stdio.h>

#include "serve/control_commands.h"
#include "support/property.h"

#define STEPS 30

/* From one command to the next. */
struct stretch {
    uint64_t start_ns;
    uint64_t end_ns;
    unsigned enabled;
};

static void command(struct rig *rig, const char *verb, const char *argument)
{
    char line[64];
    snprintf(line, sizeof(line), "%s%s%s", verb, *argument ? " " : "", argument);
    struct control_call call = {.profiler = rig->profiler, .reply = json_object()};
    int result = control_execute(&call, line);
    json_decref(call.reply);
    if (result)
        fail_msg("%s", call.error.text);
}

/* Gives the profiles that are enabled after it. */
static unsigned random_command(struct rig *rig, unsigned enabled, unsigned *seed)
{
    int kind = rand_r(seed) % (PROFILE_COUNT + 1);
    const char *name = kind < PROFILE_COUNT ? profile_formats[kind].name : "";
    unsigned named = kind < PROFILE_COUNT ? PROFILE_BIT(kind) : PROFILES_ALL;
    char number[16];
    snprintf(number, sizeof(number), "%d", 1 + rand_r(seed) % 9);
    switch (rand_r(seed) % 8) {
    case 0:
    case 1:
        command(rig, "enable", name);
        return enabled | named;
    case 2:
    case 3:
        command(rig, "disable", name);
        return enabled & ~named;
    case 4:
        command(rig, "set_period", number);
        return enabled;
    case 5:
        command(rig, "set_rate", number);
        return enabled;
    case 6:
        command(rig, "restart", "");
        return enabled;
    default:
        batch_release(profiler_snapshot(rig->profiler, NULL));
        return enabled;
    }
}

static void assert_tiling(struct rig *rig, const struct stretch *stretches)
{
    uint64_t covered_ns[STEPS] = {0}, last_end_ns = 0;
    for (size_t i = 0; i < rig_batch_count(rig); i++) {
        struct seen_batch batch = rig_batch(rig, i);
        assert_int_equal(batch.seq, i);
        assert_true(batch.start_ns >= last_end_ns && batch.end_ns > batch.start_ns);
        last_end_ns = batch.end_ns;
        for (size_t step = 0; step < STEPS; step++) {
            uint64_t start_ns = MAX(batch.start_ns, stretches[step].start_ns);
            uint64_t end_ns = MIN(batch.end_ns, stretches[step].end_ns);
            if (start_ns < end_ns) {
                assert_int_equal(batch.profiles, stretches[step].enabled);
                covered_ns[step] += end_ns - start_ns;
            }
        }
    }
    /* The fake collectors count a sample for each nanosecond. */
    uint64_t samples[PROFILE_COUNT] = {0};
    for (size_t step = 0; step < STEPS; step++) {
        const struct stretch *stretch = &stretches[step];
        assert_int_equal(covered_ns[step], stretch->enabled ? stretch->end_ns - stretch->start_ns : 0);
        for (int kind = 0; kind < PROFILE_COUNT; kind++)
            samples[kind] += stretch->enabled & PROFILE_BIT(kind) ? covered_ns[step] : 0;
    }
    for (int kind = 0; kind < PROFILE_COUNT; kind++)
        assert_int_equal(profiler_status(rig->profiler).collectors[kind].samples, samples[kind]);
}

static void windows_tile_the_enabled_time(unsigned seed)
{
    void *state;
    assert_int_equal(rig_set_up(&state), 0);
    struct rig *rig = state;
    rig_start(rig);
    struct stretch stretches[STEPS];
    uint64_t now_ns = 0;
    for (unsigned step = 0, enabled = PROFILES_ALL; step < STEPS; step++) {
        /* A whole number of seconds often lands on a window's planned end. */
        const uint64_t pauses_ns[] = {0, 1, rand_r(&seed) % NS_PER_S, rand_r(&seed) % 12 * NS_PER_S};
        stretches[step] = (struct stretch){now_ns, now_ns + pauses_ns[rand_r(&seed) % 4], enabled};
        rig_go_to(rig, now_ns = stretches[step].end_ns);
        enabled = random_command(rig, enabled, &seed);
        /* The clock stands still, so a batch worker that fell behind would drop windows that no real one would. */
        assert_eventually(rig_batch_count(rig) == profiler_status(rig->profiler).next_seq);
    }
    assert_int_equal(profiler_flush(rig->profiler, -1, NULL), 0);
    assert_tiling(rig, stretches);
    assert_int_equal(rig_tear_down(&state), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {property_test(windows_tile_the_enabled_time, 20)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
