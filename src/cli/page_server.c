#include "cli/page_server.h"

#include <arpa/inet.h>
#include <inttypes.h>
#include <signal.h>
#include <string.h>
#include <sys/random.h>

#include "cli/console.h"
#include "net/http_server.h"
#include "report/report.h"

#define SECRET_BYTES 16

struct page_server {
    struct http_server *http;
    /* Every local user can connect to loopback, so the path is a secret. A cookie would not do: browsers send it to
     * every port of a host. */
    char path[sizeof("//") + (size_t)2 * SECRET_BYTES];
    char *page;
    size_t page_bytes;
};

/* A web site can point a name of its own at the loopback address, and its scripts could then read the page. */
static bool is_localhost_or_address(const char *host)
{
    bool is_ipv6 = host[0] == '[';
    const char *start = host + is_ipv6;
    size_t length = strcspn(start, is_ipv6 ? "]" : ":");
    char name[INET6_ADDRSTRLEN];
    struct in6_addr address;
    if (length >= sizeof(name))
        return false;
    snprintf(name, sizeof(name), "%.*s", (int)length, start);
    return strcasecmp(name, "localhost") == 0 || inet_pton(is_ipv6 ? AF_INET6 : AF_INET, name, &address) == 1;
}

static int draw_path(struct page_server *server, struct error *error)
{
    uint64_t secret[SECRET_BYTES / sizeof(uint64_t)];
    if (getrandom(secret, sizeof(secret), 0) != sizeof(secret))
        return error_set_errno(error, errno, "cannot draw a secret for the page's address");
    snprintf(server->path, sizeof(server->path), "/%016" PRIx64 "%016" PRIx64 "/", secret[0], secret[1]);
    return 0;
}

/* Takes as long for a guess that is nearly right as for any other. The last slash may be missing. */
static bool is_page_path(const struct page_server *server, const char *path)
{
    size_t length = strlen(path), full_length = strlen(server->path);
    if (length != full_length && length != full_length - 1)
        return false;
    volatile unsigned difference = 0;
    for (size_t i = 0; i < length; i++)
        difference |= (unsigned char)(path[i] ^ server->path[i]);
    return !difference;
}

static void answer(void *context, struct http_exchange *exchange)
{
    const struct page_server *server = context;
    if (exchange->host && !is_localhost_or_address(exchange->host)) {
        exchange->status = 403;
        fputs("ask for the page by localhost or an IP address\n", exchange->body);
    } else if (is_page_path(server, exchange->path)) {
        exchange->header = (struct http_header){"Referrer-Policy", "no-referrer"};
        exchange->content_type = "text/html; charset=utf-8";
        fwrite(server->page, 1, server->page_bytes, exchange->body);
    } else {
        exchange->status = 404;
        fputs("open the whole address that quartet printed; it ends in a secret\n", exchange->body);
    }
}

struct page_server *page_server_new(uint64_t port, struct error *error)
{
    char address[40];
    snprintf(address, sizeof(address), "127.0.0.1:%" PRIu64, port);
    struct page_server *server = calloc(1, sizeof(*server));
    if (!server)
        error_no_memory(error);
    else if (!draw_path(server, error) && (server->http = http_server_new(address, answer, server, error)))
        return server;
    free(server);
    return NULL;
}

void page_server_free(struct page_server *server)
{
    if (!server)
        return;
    http_server_free(server->http);
    free(server->page);
    free(server);
}

static sigset_t stop_signals(void)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGINT);
    sigaddset(&set, SIGTERM);
    struct sigaction hang_up;
    if (sigaction(SIGHUP, NULL, &hang_up) == 0 && hang_up.sa_handler != SIG_IGN)
        sigaddset(&set, SIGHUP);
    return set;
}

int page_server_start(struct page_server *server, struct report *report, struct console *console, struct error *error)
{
    FILE *stream = open_memstream(&server->page, &server->page_bytes);
    if (!stream)
        return error_no_memory(error);
    bool failed = report_write_page(report, stream, error) || ferror(stream);
    if (fclose(stream) || failed)
        return error_no_memory(error);
    /* Before the address shows, so that a prompt Ctrl-C is an orderly end too. */
    sigset_t set = stop_signals();
    pthread_sigmask(SIG_BLOCK, &set, NULL);
    if (http_server_start(server->http, error))
        return -1;
    char line[256];
    snprintf(line, sizeof(line), "quartet: serving the report at http://%s%s until Ctrl-C\n",
             http_server_address(server->http).text, server->path);
    console_print(console, line);
    return 0;
}

void page_server_wait(void)
{
    sigset_t set = stop_signals();
    while (sigwaitinfo(&set, NULL) < 0 && errno == EINTR)
        continue;
}
