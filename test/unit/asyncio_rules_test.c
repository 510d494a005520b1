#include "runtime/python/asyncio_waits.h"
#include "runtime/runtime_symbols.h"
#include "support/test.h"

#define LIBRARY "/usr/lib/python3.11/"
#define PACKAGES "/srv/venv/lib/python3.11/site-packages/"

/* From the leaf, up to a line without a function. */
static void assert_wait(const struct code_line *lines, enum wait_kind wait, bool is_idle)
{
    struct runtime_symbols *symbols = runtime_symbols_new("[python]", MIB);
    struct task_places places;
    task_places_init(&places, asyncio_rules);
    struct task_stack stack = {0};
    for (size_t i = 0; lines[i].function; i++) {
        struct frame frame = runtime_symbols_add(symbols, &lines[i]);
        task_stack_push(&stack, &places,
                        task_places_add(&places, (struct task_place_key){i, 0}, (struct stack){&frame, 1}));
        code_source_release(frame.source);
    }
    struct suspended_task task = {.wait = WAIT_OTHER};
    task_stack_judge(&stack, &task);
    task_places_clear(&places);
    runtime_symbols_free(symbols);
    assert_int_equal(task.wait, wait);
    assert_int_equal(task.is_idle, is_idle);
}

static void a_librarys_folder_called_asyncio_is_not_the_standard_one(void **state UNUSED)
{
    assert_wait((struct code_line[]){{"SimpleQueue.get", .file = PACKAGES "websockets/asyncio/messages.py"},
                                     {"Assembler.get", .file = PACKAGES "websockets/asyncio/messages.py"},
                                     {"Connection.recv", .file = PACKAGES "websockets/asyncio/connection.py"},
                                     {"chat", .file = "/srv/service.py"},
                                     {0}},
                WAIT_NETWORK, true);
}

static void a_wait_for_one_of_httpxs_connections_is_for_a_lock(void **state UNUSED)
{
    assert_wait((struct code_line[]){{"Event.wait", .file = LIBRARY "asyncio/locks.py"},
                                     {"Event.wait", .file = PACKAGES "anyio/_backends/_asyncio.py"},
                                     {"AsyncEvent.wait", .file = PACKAGES "httpcore/_synchronization.py"},
                                     {"AsyncPoolRequest.wait_for_connection",
                                      .file = PACKAGES "httpcore/_async/connection_pool.py"},
                                     {0}},
                WAIT_LOCK, false);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_librarys_folder_called_asyncio_is_not_the_standard_one),
        cmocka_unit_test(a_wait_for_one_of_httpxs_connections_is_for_a_lock),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
