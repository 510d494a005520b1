/* curl_client URL CALLS: after a line of input, fetches the URL that often. Prints how long that took, and stays. */
#include <curl/curl.h>

#include "workload.h"

static NAMED void fetch_price(CURL *curl)
{
    REQUIRE(curl_easy_perform(curl) == CURLE_OK);
    KEEP_FRAME();
}

int main(int argc, char **argv)
{
    uint64_t calls = number_argument(argc, argv, 2);
    CURL *curl = curl_easy_init();
    REQUIRE(curl_easy_setopt(curl, CURLOPT_URL, argv[1]) == CURLE_OK);
    REQUIRE(curl_easy_perform(curl) == CURLE_OK);
    wait_for_go();
    uint64_t start_ns = wall_ns();
    while (calls--)
        fetch_price(curl);
    print_figure("fetch_price", wall_ns() - start_ns);
    fflush(stdout);
    return pause();
}
