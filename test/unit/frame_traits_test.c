/* What a frame's name and file say of it. */
#include "model/frame_traits.h"

#include "base/macros.h"
#include "support/test.h"

static bool is_plumbing(const char *file)
{
    return frame_traits_of("read", file, "[python]").plumbing;
}

static void a_python_client_is_known_wherever_it_was_installed(void **state UNUSED)
{
    assert_true(is_plumbing("/app/.venv/lib/python3.12/site-packages/redis/connection.py"));
    assert_true(is_plumbing("/app/deps/redis/connection.py"));
    assert_true(is_plumbing("/var/task/kombu/transport/redis.py"));
    assert_false(is_plumbing("/srv/redis/cart.py"));
    assert_false(is_plumbing("/srv/shop/requests/views.py"));
}

static void jettys_selector_is_a_loop_that_waits_for_work(void **state UNUSED)
{
    assert_int_equal(frame_traits_of("org.eclipse.jetty.io.ManagedSelector.nioSelect", "", "[java]").work_clue,
                     WORK_CLUE_LOOP);
    assert_int_equal(frame_traits_of("org.eclipse.jetty.io.ManagedSelector.submit", "", "[java]").work_clue,
                     WORK_CLUE_NONE);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_python_client_is_known_wherever_it_was_installed),
                                       cmocka_unit_test(jettys_selector_is_a_loop_that_waits_for_work)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
