/* The part of libcurl that Quartet calls. */
#pragma once

#define CURL_DISABLE_TYPECHECK
#include <curl/curl.h>

#include "net/late_library.h"

#define CURL_FUNCTIONS(X)       \
    X(curl_easy_cleanup)        \
    X(curl_easy_getinfo)        \
    X(curl_easy_init)           \
    X(curl_easy_setopt)         \
    X(curl_easy_strerror)       \
    X(curl_free)                \
    X(curl_global_cleanup)      \
    X(curl_global_init)         \
    X(curl_mime_addpart)        \
    X(curl_mime_data)           \
    X(curl_mime_filename)       \
    X(curl_mime_free)           \
    X(curl_mime_init)           \
    X(curl_mime_name)           \
    X(curl_mime_type)           \
    X(curl_multi_add_handle)    \
    X(curl_multi_cleanup)       \
    X(curl_multi_info_read)     \
    X(curl_multi_init)          \
    X(curl_multi_perform)       \
    X(curl_multi_poll)          \
    X(curl_multi_remove_handle) \
    X(curl_multi_setopt)        \
    X(curl_slist_append)        \
    X(curl_slist_free_all)      \
    X(curl_url)                 \
    X(curl_url_cleanup)         \
    X(curl_url_get)             \
    X(curl_url_set)             \
    X(curl_version_info)

/* Newer headers wrap these in macros, which would rewrite calls through the table. */
#undef curl_easy_getinfo
#undef curl_easy_setopt
#undef curl_multi_setopt

struct curl_api {
    CURL_FUNCTIONS(LATE_FUNCTION_MEMBER)
};

int curl_api_load(struct curl_api *api, struct error *error);
