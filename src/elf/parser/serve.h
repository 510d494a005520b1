/* The table of requests, and the two halves of one, on whichever side they run. */
#pragma once

#include "elf/parser.h"

uint32_t parser_request_number(const struct parser_request *request);
const struct parser_request *parser_request_at(uint32_t number); /* or NULL */

/* 0 or an errno value. */
int parser_serve(const struct parser_request *request, struct parser_job *job);
bool parser_accept(const struct parser_request *request, const struct parser_buffer *reply, void *result);

void parser_state_release_kept(struct parser_state *state);
