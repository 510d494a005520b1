/* Who may read profiles from --listen: with a token, whoever shows it; without one, whoever connects over loopback. */
#pragma once

#include "net/http_server.h"

/* Whether the file holds a token. The error never quotes it. */
int profile_access_check_file(const char *token_file, struct error *error);

/* Fills in the refusal if not. `token_file` may be NULL; it is read for each request, so it can rotate. */
bool profile_access_allows(const char *token_file, struct http_exchange *exchange);
