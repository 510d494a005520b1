#include "serve/profile_access.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "deliver/secret_text.h"

#define BEARER "Bearer "

static char *read_token(const char *path, struct error *error)
{
    char *text = secret_text_read(path, error);
    const char *token = text ? secret_text_trim(text) : NULL;
    if (token && secret_text_check(token, error) == 0)
        return memmove(text, token, strlen(token) + 1);
    free(text);
    return NULL;
}

int profile_access_check_file(const char *token_file, struct error *error)
{
    char *token = read_token(token_file, error);
    int result = token ? 0 : error_prefix(error, "--listen-token-file %s", token_file);
    free(token);
    return result;
}

/* Takes as long wherever the first difference is. A query turns the plus signs of base64 into spaces. */
static bool is_token(const char *shown, const char *token)
{
    size_t length = strlen(token);
    if (!shown || strlen(shown) != length)
        return false;
    volatile unsigned char difference = 0;
    for (size_t i = 0; i < length; i++)
        difference |= (unsigned char)((shown[i] == ' ' ? '+' : shown[i]) ^ (token[i] == ' ' ? '+' : token[i]));
    return !difference;
}

static bool refuse(struct http_exchange *exchange, unsigned status, const char *words)
{
    exchange->status = status;
    /* `go tool pprof` shows a failure's words only with the second. */
    exchange->header =
        status == 401 ? (struct http_header){"WWW-Authenticate", "Bearer"} : (struct http_header){"X-Go-Pprof", "1"};
    fprintf(exchange->body, "%s\n", words);
    return false;
}

bool profile_access_allows(const char *token_file, struct http_exchange *exchange)
{
    if (!token_file)
        return listen_socket_is_local(exchange->socket_fd) ||
               refuse(exchange, 403, "profiles are served only on loopback, unless Quartet has a --listen-token-file");
    struct error error;
    char *token = read_token(token_file, &error);
    if (!token)
        return refuse(exchange, 503, "the --listen-token-file is unreadable or holds no token");
    const char *header = exchange->authorization;
    bool is_bearer = header && strncasecmp(header, BEARER, strlen(BEARER)) == 0;
    /* `go tool pprof` can send no header. */
    bool allowed = is_token(is_bearer ? header + strlen(BEARER) : http_exchange_argument(exchange, "token"), token);
    free(token);
    return allowed ||
           refuse(exchange, 401, "profiles need the token, as \"Authorization: Bearer TOKEN\" or ?token=TOKEN");
}
