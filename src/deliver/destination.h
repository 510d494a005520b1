/* Where a sink puts its batches: a folder or a server. Only the sink's thread makes attempts. */
#pragma once

#include "base/error.h"
#include "base/log.h"
#include "deliver/progress.h"
#include "model/batch.h"

/* What became of a request, or of a whole attempt. */
enum verdict {
    VERDICT_ACCEPTED,     /* for an attempt: every item is settled */
    VERDICT_REFUSED,      /* these items will never be taken */
    VERDICT_TOO_LARGE,    /* they may be taken in smaller requests */
    VERDICT_THROTTLED,    /* they may be taken later, and perhaps only in smaller requests */
    VERDICT_UNAVAILABLE,  /* nothing can be delivered now */
    VERDICT_SERVER_ERROR, /* either that, or these items break the server */
    VERDICT_DENIED,       /* nothing will be taken until an address, a credential or a certificate changes */
    VERDICT_EXPIRED,      /* the batch is too old */
};

struct attempt {
    const struct batch *batch;
    const struct progress *progress;
    bool cautious;       /* the last attempt failed, so one request has to succeed before others start */
    bool tries_all;      /* the server is up, so an error status is no reason to leave the other items untried */
    uint32_t first_item; /* where to begin; the unsettled items before it come last */
    int cancel_fd;
    struct log *log;
    /* Adds to the progress as soon as the answer is known. `refusal` is NULL for accepted items. */
    void (*settle)(struct attempt *attempt, struct item_range range, const char *refusal);

    /* Set for any verdict but VERDICT_ACCEPTED. */
    struct error error;
    struct item_range failed_range;
    uint32_t resume_item; /* where the next attempt had best begin */
    uint64_t retry_after_ns;
    bool was_sent; /* for VERDICT_UNAVAILABLE: the server saw the items, so they may be the cause after all */
};

struct destination {
    char name[128]; /* free of secrets */
    bool is_local;  /* failures do not pass by themselves, so a flush does not wait for that */
    bool has_rotating_credentials;
    /* Delivers the unsettled items. Never returns VERDICT_REFUSED or VERDICT_TOO_LARGE: it settles or splits those. */
    enum verdict (*attempt)(struct destination *destination, struct attempt *attempt);
    void (*disconnect)(struct destination *destination); /* after the last attempt; may be NULL */
    void (*free)(struct destination *destination);
};
