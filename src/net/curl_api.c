#include "net/curl_api.h"

int curl_api_load(struct curl_api *api, struct error *error)
{
    static const char *const files[] = {"libcurl.so.4", "libcurl-gnutls.so.4", NULL};
    static const char *const functions[] = {CURL_FUNCTIONS(LATE_FUNCTION_NAME) NULL};
    if (late_library_load(files, functions, api, error) < 0)
        return error_prefix(error, "HTTP requests need libcurl (the package libcurl4)");
    return 0;
}
