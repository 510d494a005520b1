// Two Boost.Context fibers take turns at work.
#include <boost/context/fiber.hpp>

#include "workload.h"

using boost::context::fiber;

extern "C" NAMED void fiber_work()
{
    burn_ns(MS);
}

static fiber take_turns(fiber &&scheduler)
{
    while (thread_cpu_ns() < 300 * MS) {
        fiber_work();
        scheduler = std::move(scheduler).resume();
    }
    return std::move(scheduler);
}

int main()
{
    for (fiber first(take_turns), second(take_turns); first && second;) {
        first = std::move(first).resume();
        second = std::move(second).resume();
    }
}
