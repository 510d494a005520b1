/* A text that is printed into memory. Running out of memory marks the catalog. */
#pragma once

#include <stdio.h>

#include "report/recording/catalog.h"

/* It must stay where it is while it is open. */
struct draft {
    struct catalog *catalog;
    FILE *stream;
    char *text;
    size_t size;
};

/* One of the two below is due even if this fails. */
bool draft_open(struct draft *draft, struct catalog *catalog);
/* The caller frees it. NULL on failure. */
char *draft_close(struct draft *draft);
/* As a text of the catalog. */
uint32_t draft_to_text(struct draft *draft);
