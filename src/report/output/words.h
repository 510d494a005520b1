/* Amounts, times and names as a summary prints them. */
#pragma once

#include <stdio.h>

#include "report/analysis/comparison.h"
#include "report/recording/recording.h"

struct words {
    char text[200];
};

/* Three significant digits, in a unit that suits the amount. `unit` is a pprof unit. */
struct words words_amount(double value, const char *unit);
struct words words_duration(double ns);
/* "12.3%"; neither a share above 0 nor one below 1 is rounded to those. */
struct words words_share(double part, double whole);
/* "+12.3% ±1.2%", of the base's total; "" if that is 0. */
struct words words_change(const struct change *change);
/* The time of day in UTC. */
struct words words_clock(int64_t ns);
struct words words_date_and_clock(int64_t ns);
/* The same with milliseconds. */
struct words words_exact_clock(int64_t ns);
struct words words_exact_date_and_clock(int64_t ns);

/* "name (id)". */
struct words words_thread(const struct catalog *catalog, uint32_t number);
struct words words_process(const struct recording *recording, uint32_t number);

/* Pads or cuts the text to that many characters. */
void words_print_column(FILE *stream, const char *text, size_t width);
size_t words_width(const char *text);
/* Prints the lead and the text, broken at spaces and cut after the last line. Further lines are indented. */
void words_print_wrapped(FILE *stream, const char *lead, const char *text, size_t columns, size_t max_lines);
/* In single quotes, if a shell needs them. */
void words_print_quoted(FILE *stream, const char *text);

/* The function that a summary names, and its nearest callers. */
void words_print_callers(FILE *stream, const struct catalog *catalog, uint32_t stack);
