#include "options/time_bound.h"

#include <ctype.h>
#include <string.h>
#include <time.h>

#include "options/units.h"

#define LATEST_S (INT64_MAX / (int64_t)NS_PER_S - 1)

static const char *parse_fraction(const char *text, int64_t *ns)
{
    if (*text != '.')
        return text;
    for (int64_t place = NS_PER_S / 10; isdigit((unsigned char)*++text); place /= 10)
        *ns += (*text - '0') * place;
    return text;
}

static bool parse_date(const char *text, int64_t *ns)
{
    struct tm parts = {0};
    *ns = 0;
    const char *rest = strptime(text, "%Y-%m-%d", &parts);
    if (rest && (*rest == 'T' || *rest == ' '))
        rest = strptime(rest + 1, "%H:%M", &parts);
    if (rest && *rest == ':' && (rest = strptime(rest, ":%S", &parts)))
        rest = parse_fraction(rest, ns);
    if (rest && *rest && strcmp(rest, " UTC") != 0 && (!(rest = strptime(rest, "%z", &parts)) || *rest))
        return false;
    long offset_s = parts.tm_gmtoff;
    int day = parts.tm_mday;
    int64_t seconds = timegm(&parts) - offset_s;
    /* timegm turns the 30th of February into a day in March. */
    if (!rest || parts.tm_mday != day || seconds < 0 || seconds > LATEST_S)
        return false;
    *ns += seconds * (int64_t)NS_PER_S;
    return true;
}

int time_bound_parse(const char *text, struct time_bound *bound, struct error *error)
{
    uint64_t ns;
    if (units_parse_time(text + (text[0] == '-'), &ns, NULL) == 0) {
        *bound =
            (struct time_bound){text[0] == '-' ? BOUND_BEFORE_END : BOUND_AFTER_START, (int64_t)MIN(ns, INT64_MAX)};
        return 0;
    }
    bound->kind = BOUND_ABSOLUTE;
    if (parse_date(text, &bound->ns))
        return 0;
    return error_set(error,
                     "expected a time after the start (30s), before the end (-5m) or in UTC (2026-03-01T14:05:00)");
}

int time_bound_check(const char *text, struct error *error)
{
    return time_bound_parse(text, &(struct time_bound){0}, error);
}
