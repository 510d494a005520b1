/* How an outcome crosses the public interface. */
#pragma once

#include "base/error.h"
#include "base/text.h"
#include "quartet.h"

/* 0 for a status of 0. Otherwise a negative errno value: the cause's own, or EINVAL if it has none. */
static inline int result_of(int status, const struct error *cause, struct quartet_error *error)
{
    if (status == 0)
        return 0;
    if (error)
        text_clean(error->message, sizeof(error->message), cause->text, sizeof(cause->text));
    return cause->code > 0 ? -cause->code : -EINVAL;
}
