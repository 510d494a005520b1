#include "shim/poisson.h"

#include <math.h>

#include "support/test.h"

static const uint64_t means[] = {2, 100, 4096, 524288, POISSON_MAX_MEAN};
#define MEAN_COUNT (sizeof(means) / sizeof(*means))

static void assert_near(double value, double truth, double margin)
{
    if (!(fabs(value - truth) <= margin))
        fail_msg("%f is not within %f of %f", value, margin, truth);
}

static void gaps_match_the_logarithm_of_libm(void **state)
{
    (void)state;
    uint64_t generator = 1;
    for (size_t i = 0; i < MEAN_COUNT; i++) {
        for (int draw = 0; draw < 6400; draw++) {
            uint64_t random = poisson_random(&generator) >> draw % 64 | 1;
            double exact = -log((double)random / 0x1p64) * (double)means[i];
            assert_near((double)poisson_gap(means[i], random), exact + 0.5, 0.5 + (double)means[i] * 1e-8);
        }
        assert_true(poisson_gap(means[i], 0) > means[i]);
        assert_in_range(poisson_gap(means[i], UINT64_MAX), 1, 2);
    }
}

static void weights_match_the_exponential_of_libm(void **state)
{
    (void)state;
    uint64_t generator = 2;
    for (size_t i = 0; i < MEAN_COUNT; i++) {
        for (uint64_t size = 1; size < UINT64_C(1) << 50; size += size / 7 + 1) {
            double exact = (double)size / -expm1(-(double)size / (double)means[i]);
            assert_near((double)poisson_weight(means[i], size, poisson_random(&generator)), exact, 1 + exact * 1e-6);
        }
    }
}

/* A repeating pattern is what would fool a sampler with a fixed stride. */
static void each_size_of_a_repeating_pattern_is_estimated_without_bias(void **state)
{
    (void)state;
    static const uint64_t pattern[] = {1, 3, 12, 48};
    const uint64_t mean = 8, repeats = 1000000;
    uint64_t generator = 3, estimates[4] = {0};
    uint64_t countdown = poisson_gap(mean, poisson_random(&generator));
    for (uint64_t call = 0; call < 4 * repeats; call++) {
        uint64_t size = pattern[call % 4];
        if (size < countdown) {
            countdown -= size;
            continue;
        }
        estimates[call % 4] += poisson_weight(mean, size, poisson_random(&generator));
        countdown = poisson_gap(mean, poisson_random(&generator));
    }
    for (int i = 0; i < 4; i++)
        assert_near((double)estimates[i] / (double)(pattern[i] * repeats), 1, 0.01);
}

static void a_mean_of_one_samples_everything_at_its_own_size(void **state)
{
    (void)state;
    uint64_t generator = 4;
    for (uint64_t size = 1; size < 100; size++) {
        assert_int_equal(poisson_gap(1, poisson_random(&generator)), 1);
        assert_int_equal(poisson_weight(1, size, poisson_random(&generator)), size);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(gaps_match_the_logarithm_of_libm),
        cmocka_unit_test(weights_match_the_exponential_of_libm),
        cmocka_unit_test(each_size_of_a_repeating_pattern_is_estimated_without_bias),
        cmocka_unit_test(a_mean_of_one_samples_everything_at_its_own_size),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
