// Different functions that the source calls by one name. Each calls `work`, for the same time.
#include <functional>

#include "workload.h"

extern "C" NAMED void work()
{
    burn_ns(30 * MS);
}

#define CALL_WORK() (work(), ({ KEEP_FRAME(); }))

struct Grid {
    NAMED explicit Grid(int)
    {
        CALL_WORK();
    }
    NAMED Grid(const Grid &)
    {
        CALL_WORK();
    }
    NAMED void scan()
    {
        CALL_WORK();
    }
    NAMED void scan() const
    {
        CALL_WORK();
    }
    NAMED void clear(int)
    {
        CALL_WORK();
    }
};

namespace
{
struct Reader {
    __attribute__((always_inline)) void step()
    {
        CALL_WORK();
    }
};
struct Sender {
    __attribute__((always_inline)) void step()
    {
        CALL_WORK();
    }
};
} // namespace

NAMED void submit(const std::function<void()> &job)
{
    job();
    KEEP_FRAME();
}

namespace shop
{
NAMED void checkout()
{
    submit([] { CALL_WORK(); });
    submit([] {
        spin(1); // or the compiler would merge the two
        CALL_WORK();
    });
}
} // namespace shop

template <typename First, typename Second> struct PairWithARatherLongName {
};
template <int levels> struct Nest {
    using type = PairWithARatherLongName<typename Nest<levels - 1>::type, typename Nest<levels - 1>::type>;
};
template <> struct Nest<0> {
    using type = int;
};
template <typename Type> struct Holder {
    NAMED static void fill()
    {
        CALL_WORK();
    }
    NAMED static void drain()
    {
        CALL_WORK();
    }
};

int main()
{
    Grid grid(1);
    const Grid copy(grid);
    grid.scan();
    copy.scan();
    grid.clear(0);
    Reader().step();
    Sender().step();
    shop::checkout();
    Holder<Nest<6>::type>::fill();
    Holder<Nest<6>::type>::drain();
}
