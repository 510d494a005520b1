// Moves stock between two sites. With FAULTY=1, a move locks its source before its destination.
#include <arpa/inet.h>
#include <microhttpd.h>

#include <chrono>
#include <cstdlib>
#include <mutex>
#include <string>
#include <thread>

using namespace std::chrono_literals;

namespace
{

struct Site {
    std::mutex mutex;
    long units = 1000000;
};

Site depot;
Site outlet;
bool faulty;

void print_label()
{
    std::this_thread::sleep_for(5ms);
}

long move_stock(Site &from, Site &to, long units)
{
    std::unique_lock source(from.mutex, std::defer_lock);
    std::unique_lock destination(to.mutex, std::defer_lock);
    if (faulty) {
        source.lock();
        print_label();
        destination.lock();
    } else {
        print_label();
        std::lock(source, destination);
    }
    from.units -= units;
    to.units += units;
    return from.units;
}

MHD_Result dispatch(void *, MHD_Connection *connection, const char *, const char *, const char *, const char *,
                    size_t *, void **)
{
    std::string body = std::to_string(move_stock(depot, outlet, 1));
    MHD_Response *response = MHD_create_response_from_buffer(body.size(), body.data(), MHD_RESPMEM_MUST_COPY);
    const MHD_Result result = MHD_queue_response(connection, MHD_HTTP_OK, response);
    MHD_destroy_response(response);
    return result;
}

[[noreturn]] void take_back_returns()
{
    for (;;) {
        std::this_thread::sleep_for(200ms);
        move_stock(outlet, depot, 1);
    }
}

} // namespace

int main()
{
    const char *port = std::getenv("PORT");
    const char *fault = std::getenv("FAULTY");
    if (port == nullptr || fault == nullptr)
        return 2;
    faulty = *fault == '1';

    sockaddr_in address{};
    address.sin_family = AF_INET;
    address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    address.sin_port = htons(static_cast<uint16_t>(std::strtoul(port, nullptr, 10)));
    if (MHD_start_daemon(MHD_USE_AUTO_INTERNAL_THREAD, 0, nullptr, nullptr, dispatch, nullptr, MHD_OPTION_SOCK_ADDR,
                         &address, MHD_OPTION_THREAD_POOL_SIZE, 6U, MHD_OPTION_END) == nullptr)
        return 1;
    std::thread(take_back_returns).join();
}
