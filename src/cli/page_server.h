/* Serves one report's page on loopback, at a secret address, for --serve. */
#pragma once

#include <stdint.h>

#include "base/error.h"

struct console;
struct report;
struct page_server;

/* Takes the port at once, so that a busy one shows before a recording rather than after. 0 is any free port. */
struct page_server *page_server_new(uint64_t port, struct error *error);
void page_server_free(struct page_server *server); /* accepts NULL */

/* Prints the address on standard error. The report is not needed afterwards. */
int page_server_start(struct page_server *server, struct report *report, struct console *console, struct error *error);

/* Returns at Ctrl-C, SIGTERM or SIGHUP. No other thread may be taking those. */
void page_server_wait(void);
