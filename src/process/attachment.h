/* State that a higher layer hangs on a program or module, which then owns it. */
#pragma once

struct attachment {
    void (*destroy)(struct attachment *attachment);
};

static inline void attachment_free(struct attachment *attachment) /* accepts NULL */
{
    if (attachment)
        attachment->destroy(attachment);
}
