// cpp_locks ROUNDS: contends for the standard library's locks, beside threads that idle in its other waits.
#include <chrono>
#include <condition_variable>
#include <future>
#include <mutex>
#include <shared_mutex>
#include <thread>

#include "contention.h"

namespace shop
{
std::mutex ledger;
std::timed_mutex till;
std::shared_mutex catalogue;
std::shared_mutex prices;

NAMED void pass_plain()
{
    std::lock_guard<std::mutex> guard(ledger);
}

NAMED void pass_timed()
{
    std::unique_lock<std::timed_mutex> guard(till, std::chrono::hours(1));
}

NAMED void pass_reader()
{
    std::shared_lock<std::shared_mutex> guard(catalogue);
}

NAMED void pass_writer()
{
    std::unique_lock<std::shared_mutex> guard(prices);
}
} // namespace shop

static std::mutex pool_mutex;
static std::condition_variable pool_has_work;

static void *idle_on_condition(void *)
{
    std::unique_lock<std::mutex> guard(pool_mutex);
    pool_has_work.wait(guard, [] { return false; });
    return nullptr;
}

static void *idle_on_future(void *)
{
    std::promise<void> never;
    never.get_future().wait();
    return nullptr;
}

static void *idle_in_join(void *)
{
    std::thread([] {
        pthread_setname_np(pthread_self(), "future");
        idle_on_future(nullptr);
    }).join();
    return nullptr;
}

int main(int argc, char **argv)
{
    using namespace shop;
    start_thread("condition", idle_on_condition, nullptr);
    start_thread("join", idle_in_join, nullptr);
    const contest contests[] = {
        {"plain", [] { ledger.lock(); }, [] { ledger.unlock(); }, pass_plain},
        {"timed", [] { till.lock(); }, [] { till.unlock(); }, pass_timed},
        {"reader", [] { catalogue.lock(); }, [] { catalogue.unlock(); }, pass_reader},
        {"writer", [] { prices.lock_shared(); }, [] { prices.unlock_shared(); }, pass_writer},
    };
    run_contests(contests, std::size(contests), number_argument(argc, argv, 1), [] { pool_has_work.notify_one(); });
    // The condition variable's destructor would wait for its idle thread.
    _exit(0);
}
