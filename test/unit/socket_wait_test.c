/* The cases that would take a test on real sockets many seconds, or a server of TLS. */
#include "model/socket_wait.h"

#include <arpa/inet.h>
#include <string.h>

#include "model/futex_call.h"
#include "model/peer_address.h"
#include "support/test.h"

static const struct wait_progress hour_long = {.waited_ns = 3600 * NS_PER_S, .was_seen_to_begin = true};
static const struct wait_progress brief = {.waited_ns = 100 * NS_PER_MS, .was_seen_to_begin = true};

static struct socket_facts connection(enum socket_origin origin, uint64_t sent_ago_ms, uint64_t received_ago_ms)
{
    return (struct socket_facts){.origin = origin,
                                 .has_history = true,
                                 .spoke_last = sent_ago_ms < received_ago_ms,
                                 .segments_sent = 20,
                                 .segments_received = 20,
                                 .bytes_sent = 2000,
                                 .bytes_received = 2000,
                                 .sent_ago_ns = sent_ago_ms * NS_PER_MS,
                                 .received_ago_ns = received_ago_ms * NS_PER_MS};
}

static enum awaited judge(const struct wait_progress *wait, const struct socket_facts *sockets, size_t count)
{
    struct watched_files files = {.count = (uint32_t)count, .is_epoll = count > 1};
    for (size_t i = 0; i < count; i++)
        files.roles |= ROLE_BIT(socket_role_of(&sockets[i], wait));
    return watched_files_await(&files, wait);
}

#define JUDGE(wait, ...) \
    judge(&(wait), (struct socket_facts[]){__VA_ARGS__}, ARRAY_LENGTH(((struct socket_facts[]){__VA_ARGS__})))

static void an_unanswered_request_is_owed_for_however_long(void **state UNUSED)
{
    assert_int_equal(JUDGE(hour_long, connection(SOCKET_OPENED, 3600001, 3600005)), AWAITS_REPLY);
}

static void a_reply_that_has_begun_is_owed_until_its_peer_falls_silent(void **state UNUSED)
{
    assert_int_equal(JUDGE(brief, connection(SOCKET_OPENED, 300, 100)), AWAITS_REPLY);
    assert_int_equal(JUDGE(hour_long, connection(SOCKET_OPENED, 3600005, 3600001)), AWAITS_PUSH);
}

static void a_trickle_long_after_the_request_is_a_subscription_but_a_download_is_not(void **state UNUSED)
{
    struct socket_facts socket = connection(SOCKET_OPENED, 600000, 100);
    assert_int_equal(JUDGE(brief, socket), AWAITS_PUSH);
    socket.bytes_received = 1000 * MIB;
    assert_int_equal(JUDGE(brief, socket), AWAITS_REPLY);
}

static void session_tickets_are_not_the_reply(void **state UNUSED)
{
    struct socket_facts socket = connection(SOCKET_OPENED, 3600005, 3600001);
    socket.segments_sent = 3;
    assert_int_equal(JUDGE(hour_long, socket), AWAITS_REPLY);
}

static void a_reader_is_not_owed_what_another_thread_wrote_for(void **state UNUSED)
{
    assert_int_equal(JUDGE(hour_long, connection(SOCKET_OPENED, 2000, 3600001)), AWAITS_PUSH);
}

static void a_servers_loop_waits_for_a_peer_only_while_a_client_waits_too(void **state UNUSED)
{
    struct socket_facts listener = {.origin = SOCKET_LISTENING}, upstream = connection(SOCKET_OPENED, 100, 900);
    assert_int_equal(JUDGE(brief, listener, upstream), AWAITS_WORK);
    assert_int_equal(JUDGE(brief, listener, upstream, connection(SOCKET_ACCEPTED, 200, 300)), AWAITS_WORK);
    assert_int_equal(JUDGE(brief, listener, upstream, connection(SOCKET_ACCEPTED, 900, 101)), AWAITS_REPLY);
}

static void a_greeting_is_owed_for_minutes_but_not_for_good(void **state UNUSED)
{
    struct socket_facts socket = connection(SOCKET_OPENED, 120000, 120000);
    socket.segments_sent = socket.segments_received = 0;
    assert_int_equal(JUDGE(hour_long, socket), AWAITS_REPLY);
    socket.segments_received = 1;
    assert_int_equal(JUDGE(hour_long, socket), AWAITS_PUSH);
    socket = (struct socket_facts){.origin = SOCKET_OPENED, .has_history = true, .sent_ago_ns = 3600 * NS_PER_S};
    assert_int_equal(JUDGE(hour_long, socket), AWAITS_PUSH);
}

static enum awaited judge_part(bool is_epoll, uint32_t roles)
{
    return watched_files_await(&(struct watched_files){9, roles, is_epoll, .has_more = true}, &brief);
}

static void part_of_a_loop_can_prove_a_reply_but_not_that_none_is_owed(void **state UNUSED)
{
    assert_int_equal(judge_part(true, ROLE_BIT(SOCKET_HAS_REQUEST) | ROLE_BIT(SOCKET_OWES)), AWAITS_REPLY);
    assert_int_equal(judge_part(true, ROLE_BIT(SOCKET_BRINGS_WORK)), AWAITS_WORK_IN_PART);
    assert_int_equal(judge_part(true, ROLE_BIT(SOCKET_OWES)), AWAITS_UNKNOWN_IN_PART);
    assert_int_equal(judge_part(false, ROLE_BIT(SOCKET_PUSHES)), AWAITS_UNKNOWN_IN_PART);
}

static void check_address(struct peer_address address, const char *expected)
{
    char text[PEER_TEXT_BYTES];
    peer_address_format(&address, text);
    assert_string_equal(text, expected);
}

static void an_address_reads_as_its_user_wrote_it(void **state UNUSED)
{
    struct peer_address mapped = {.family = AF_INET6, .port = htons(5432)};
    assert_int_equal(inet_pton(AF_INET6, "::ffff:10.0.0.7", mapped.bytes), 1);
    check_address(mapped, "10.0.0.7:5432");
    check_address((struct peer_address){AF_UNIX, .path_length = 6, .bytes = "/a/db\0junk"}, "/a/db");
    check_address((struct peer_address){AF_UNIX, .path_length = PEER_PATH_BYTES, .bytes = "\0bus\0x"}, "@bus@x");

    struct peer_address longest = {AF_UNIX, .path_length = UINT16_MAX};
    char path[PEER_TEXT_BYTES] = "";
    memset(longest.bytes, 'a', PEER_PATH_BYTES);
    memset(path, 'a', PEER_PATH_BYTES);
    check_address(longest, path);
}

static void a_futex_timed_out_only_if_it_woke_at_its_deadline(void **state UNUSED)
{
    struct wait_call relative = {.arguments[1] = FUTEX_COMMAND_WAIT};
    uint64_t deadline_ns = futex_deadline_ns(&relative, (struct futex_timeout){1, 5}, 7 * NS_PER_S, NS_PER_S);
    assert_int_equal(deadline_ns, 8 * NS_PER_S + 5);
    assert_true(futex_timed_out(deadline_ns, 8 * NS_PER_S + 60 * NS_PER_US));
    assert_false(futex_timed_out(deadline_ns, 8 * NS_PER_S - 10 * NS_PER_MS));
    assert_false(futex_timed_out(deadline_ns, 3600 * NS_PER_S));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_unanswered_request_is_owed_for_however_long),
        cmocka_unit_test(a_reply_that_has_begun_is_owed_until_its_peer_falls_silent),
        cmocka_unit_test(a_trickle_long_after_the_request_is_a_subscription_but_a_download_is_not),
        cmocka_unit_test(session_tickets_are_not_the_reply),
        cmocka_unit_test(a_reader_is_not_owed_what_another_thread_wrote_for),
        cmocka_unit_test(a_servers_loop_waits_for_a_peer_only_while_a_client_waits_too),
        cmocka_unit_test(a_greeting_is_owed_for_minutes_but_not_for_good),
        cmocka_unit_test(part_of_a_loop_can_prove_a_reply_but_not_that_none_is_owed),
        cmocka_unit_test(an_address_reads_as_its_user_wrote_it),
        cmocka_unit_test(a_futex_timed_out_only_if_it_woke_at_its_deadline),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
