#include <netinet/in.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"
#include "support/symbols.h"
#include "symbol/debuginfod.h"

/* Listens on loopback, and answers only when a test tells it to. */
struct server {
    int fd;
    struct test_path url;
    const char *reply_fixture; /* NULL answers 404 */
    char request[1024];
};

static struct server server_start(const char *reply_fixture)
{
    struct server server = {.fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0), .reply_fixture = reply_fixture};
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof(address);
    assert_true(server.fd >= 0 && bind(server.fd, (struct sockaddr *)&address, size) == 0 &&
                listen(server.fd, 4) == 0 && getsockname(server.fd, (struct sockaddr *)&address, &size) == 0);
    server.url = path_of("http://127.0.0.1:%d/", ntohs(address.sin_port));
    return server;
}

static void answer(struct server *server)
{
    int fd = accept(server->fd, NULL, NULL);
    assert_true(fd >= 0 && read(fd, server->request, sizeof(server->request) - 1) > 0);
    size_t size = 0;
    void *body = server->reply_fixture ? read_whole_file(fixture(server->reply_fixture).text, &size) : NULL;
    dprintf(fd, "HTTP/1.1 %s\r\nContent-Length: %zu\r\n\r\n", body ? "200 OK" : "404 Not Found", size);
    assert_int_equal(file_write_all(fd, body, size), 0);
    free(body);
    file_close(&fd);
}

static bool was_asked(const struct server *server)
{
    return poll(&(struct pollfd){.fd = server->fd, .events = POLLIN}, 1, 0) == 1;
}

static struct elf_file *find_when_settled(struct debuginfod *client, const char *build_id)
{
    for (;; usleep(1000)) {
        bool pending = false;
        struct elf_file *file = debuginfod_find(client, build_id, &pending);
        if (!pending)
            return file;
    }
}

static void servers_are_asked_in_turn_and_their_files_checked(UNUSED void **state)
{
    struct server servers[] = {server_start(NULL), server_start("gcc-dwarf4"), server_start("stripped.debug")};
    struct test_symbolizer test;
    test_symbolizer_start(&test, 16 * MIB, NULL);
    struct debuginfod *client = debuginfod_new(
        path_of("%s %s  %s", servers[0].url.text, servers[1].url.text, servers[2].url.text).text, 0, test.log, NULL);
    struct elf_file *program = open_elf(fixture("stripped").text);
    const char *build_id = elf_file_build_id(program);
    bool pending = false;
    assert_null(debuginfod_find(client, build_id, &pending));
    assert_true(pending);
    for (size_t i = 0; i < ARRAY_LENGTH(servers); i++) {
        answer(&servers[i]);
        assert_true(text_starts_with(servers[i].request, path_of("GET /buildid/%s/debuginfo ", build_id).text));
        file_close(&servers[i].fd);
    }
    struct elf_file *file = find_when_settled(client, build_id);
    assert_string_equal(elf_file_build_id(file), build_id);
    assert_int_equal(test.messages, 1);
    assert_non_null(strstr(test.last_message, "another build id"));
    elf_file_release(file);
    elf_file_release(program);
    debuginfod_free(client);
    test_symbolizer_stop(&test);
}

static void a_missing_file_is_asked_for_once(UNUSED void **state)
{
    struct server server = server_start(NULL);
    struct debuginfod *client = debuginfod_new(server.url.text, 0, NULL, NULL);
    bool pending = false;
    debuginfod_find(client, "0123", &pending);
    answer(&server);
    assert_null(find_when_settled(client, "0123"));
    assert_null(find_when_settled(client, "0123"));
    assert_false(was_asked(&server));
    debuginfod_free(client);
    file_close(&server.fd);
}

static void a_silent_server_holds_up_neither_a_lookup_nor_the_end(UNUSED void **state)
{
    struct server server = server_start(NULL);
    struct debuginfod *client = debuginfod_new(server.url.text, 10 * NS_PER_MS, NULL, NULL);
    bool pending = false;
    assert_null(debuginfod_find(client, "0123", &pending));
    assert_true(pending);
    int fd = accept(server.fd, NULL, NULL);
    debuginfod_free(client);
    file_close(&fd);
    file_close(&server.fd);
}

static void names_arrive_once_a_slow_download_ends(UNUSED void **state)
{
    struct server server = server_start("stripped.debug");
    struct test_symbolizer test;
    test_symbolizer_start(&test, 16 * MIB, server.url.text);
    struct code_source *source = test_source(&test, NULL, fixture("stripped").text);
    uint64_t address = nm_symbol(fixture("bfd-pie").text, "hidden_loop").address;
    assert_true(text_starts_with(name_address(source, address).function, "stripped+0x"));
    answer(&server);
    for (int i = 0; i < 10000 && !name_address(source, address).file[0]; i++)
        usleep(1000);
    assert_named(source, address, "hidden_loop");
    code_source_release(source);
    test_symbolizer_stop(&test);
    file_close(&server.fd);
}

static void the_environment_alone_asks_no_server(UNUSED void **state)
{
    struct server server = server_start("stripped.debug");
    setenv("DEBUGINFOD_URLS", server.url.text, 1);
    struct test_symbolizer test;
    test_symbolizer_start(&test, 16 * MIB, NULL);
    struct code_source *source = test_source(&test, NULL, fixture("stripped").text);
    name_address(source, source->start);
    code_source_release(source);
    test_symbolizer_stop(&test);
    unsetenv("DEBUGINFOD_URLS");
    assert_false(was_asked(&server));
    file_close(&server.fd);
}

static void a_malformed_url_is_refused(UNUSED void **state)
{
    struct error error;
    assert_null(debuginfod_new("ftp://127.0.0.1", 0, NULL, &error));
    assert_non_null(strstr(error.text, "http://"));
}

int main(void)
{
    setenv("no_proxy", "*", 1);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(servers_are_asked_in_turn_and_their_files_checked),
        cmocka_unit_test(a_missing_file_is_asked_for_once),
        cmocka_unit_test(a_silent_server_holds_up_neither_a_lookup_nor_the_end),
        cmocka_unit_test(names_arrive_once_a_slow_download_ends),
        cmocka_unit_test(the_environment_alone_asks_no_server),
        cmocka_unit_test(a_malformed_url_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
