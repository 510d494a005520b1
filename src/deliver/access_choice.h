/* Which values of the access options apply to which upload. */
#pragma once

#include "deliver/access_options.h"
#include "deliver/endpoint.h"

/* Of the options in one group, an upload uses only the most narrowly scoped value. */
enum access_group {
    ACCESS_GROUP_NONE, /* it uses every value */
    ACCESS_GROUP_AUTHORIZATION,
    ACCESS_GROUP_API_KEY,
    ACCESS_GROUP_TENANT,
    ACCESS_GROUP_CA,
    ACCESS_GROUP_CERT,
    ACCESS_GROUP_KEY,
    ACCESS_GROUP_COUNT,
};

struct access_row {
    const char *flag;
    enum access_group group;
    bool is_file;
};

extern const struct access_row access_rows[ACCESS_OPTION_COUNT];

/* Fails for a value that none of the uploads would use, since its owner expects it to protect something. */
int access_check_scopes(const struct access_options *options, const char *const *uploads, size_t upload_count,
                        struct error *error);

typedef int access_keeper(void *context, enum access_option option, const char *value, struct error *error);

/* Passes on each value that applies, without its scope. `position` counts the uploads from 1. */
int access_choose(const struct access_options *options, const struct endpoint *endpoint, size_t position,
                  access_keeper *keep, void *context, struct error *error);
