#include "symbol/download.h"

#include <stdlib.h>

#include "base/file.h"

#define CONNECT_SECONDS 10L
#define TOTAL_SECONDS 600L
/* A server may have to unpack a package before it can answer. */
#define STALL_SECONDS 60L
#define STALL_BYTES_PER_SECOND 1024L
#define MAX_REDIRECTS 4L
#define POLL_MS 1000

struct target {
    int fd;
    uint64_t bytes_left;
    int code;
};

static size_t write_body(char *bytes, size_t size, size_t count, void *context)
{
    struct target *target = context;
    size_t total = size * count;
    if (total > target->bytes_left)
        target->code = EFBIG;
    else if (file_write_all(target->fd, bytes, total) != 0)
        target->code = errno;
    target->bytes_left -= total;
    return target->code ? 0 : total;
}

static void configure(const struct curl_api *curl, CURL *easy, const char *url, struct target *target)
{
    curl->curl_easy_setopt(easy, CURLOPT_URL, url);
#if LIBCURL_VERSION_NUM >= 0x075500
    curl->curl_easy_setopt(easy, CURLOPT_PROTOCOLS_STR, "http,https");
#else
    curl->curl_easy_setopt(easy, CURLOPT_PROTOCOLS, (long)(CURLPROTO_HTTP | CURLPROTO_HTTPS));
#endif
    curl->curl_easy_setopt(easy, CURLOPT_USERAGENT, "quartet/" QUARTET_VERSION);
    curl->curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
    curl->curl_easy_setopt(easy, CURLOPT_FAILONERROR, 1L);
    curl->curl_easy_setopt(easy, CURLOPT_FOLLOWLOCATION, 1L);
    curl->curl_easy_setopt(easy, CURLOPT_MAXREDIRS, MAX_REDIRECTS);
    curl->curl_easy_setopt(easy, CURLOPT_ACCEPT_ENCODING, "");
    curl->curl_easy_setopt(easy, CURLOPT_CONNECTTIMEOUT, CONNECT_SECONDS);
    curl->curl_easy_setopt(easy, CURLOPT_TIMEOUT, TOTAL_SECONDS);
    curl->curl_easy_setopt(easy, CURLOPT_LOW_SPEED_TIME, STALL_SECONDS);
    curl->curl_easy_setopt(easy, CURLOPT_LOW_SPEED_LIMIT, STALL_BYTES_PER_SECOND);
    curl->curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, write_body);
    curl->curl_easy_setopt(easy, CURLOPT_WRITEDATA, target);
}

static CURLcode run(const struct curl_api *curl, CURLM *multi, int cancel_fd)
{
    for (int running; curl->curl_multi_perform(multi, &running) == CURLM_OK;) {
        int left;
        const CURLMsg *message = curl->curl_multi_info_read(multi, &left);
        if (message && message->msg == CURLMSG_DONE)
            return message->data.result;
        struct curl_waitfd cancel = {.fd = cancel_fd, .events = CURL_WAIT_POLLIN};
        if (curl->curl_multi_poll(multi, &cancel, 1, POLL_MS, NULL) != CURLM_OK)
            break;
        if (cancel.revents)
            return CURLE_ABORTED_BY_CALLBACK;
    }
    return CURLE_OUT_OF_MEMORY;
}

static int transfer(const struct curl_api *curl, const char *url, struct target *target, int cancel_fd,
                    struct error *error)
{
    CURLM *multi = curl->curl_multi_init();
    CURL *easy = curl->curl_easy_init();
    CURLcode code = CURLE_OUT_OF_MEMORY;
    long status = 0;
    if (multi && easy) {
        configure(curl, easy, url, target);
        if (curl->curl_multi_add_handle(multi, easy) == CURLM_OK)
            code = run(curl, multi, cancel_fd);
        curl->curl_easy_getinfo(easy, CURLINFO_RESPONSE_CODE, &status);
        curl->curl_multi_remove_handle(multi, easy);
    }
    curl->curl_easy_cleanup(easy);
    curl->curl_multi_cleanup(multi);
    if (target->code)
        return error_set_errno(error, target->code, "cannot store the file");
    if (code == CURLE_ABORTED_BY_CALLBACK)
        return error_set_errno(error, ECANCELED, "stopped");
    if (status == 404)
        return error_set_errno(error, ENOENT, "HTTP status 404");
    if (code == CURLE_HTTP_RETURNED_ERROR)
        return error_set(error, "HTTP status %ld", status);
    return code == CURLE_OK ? 0 : error_set(error, "%s", curl->curl_easy_strerror(code));
}

int download(const struct curl_api *curl, const char *url, uint64_t max_bytes, int cancel_fd, struct error *error)
{
    /* /tmp is often memory. */
    const char *folder = secure_getenv("TMPDIR");
    if (!folder || !folder[0])
        folder = "/var/tmp";
    struct target target = {open(folder, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600), max_bytes, 0};
    if (target.fd < 0)
        return error_set_errno(error, errno == ENOENT ? ENOTDIR : errno, "cannot create a file in %s", folder);
    if (transfer(curl, url, &target, cancel_fd, error) != 0)
        file_close(&target.fd);
    return target.fd;
}
