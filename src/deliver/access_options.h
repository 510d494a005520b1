/* The options that say how uploads authenticate. Each value may start with "KIND=" or "N=", to apply only to the
 * uploads of that kind or to the Nth upload. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

enum access_option {
    ACCESS_TOKEN,
    ACCESS_TOKEN_FILE,
    ACCESS_BASIC_AUTH,
    ACCESS_BASIC_AUTH_FILE,
    ACCESS_API_KEY,
    ACCESS_API_KEY_FILE,
    ACCESS_TENANT,
    ACCESS_HEADER,
    ACCESS_HEADER_FILE,
    ACCESS_CA_FILE,
    ACCESS_CERT_FILE,
    ACCESS_KEY_FILE,
    ACCESS_OPTION_COUNT,
};

struct access_values {
    const char *const *items;
    size_t count;
};

struct access_options {
    struct access_values values[ACCESS_OPTION_COUNT];
    bool skip_tls_verification;
};
