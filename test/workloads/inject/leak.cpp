// inject_leak_cpp: as inject_leak, with new and delete. Each round also catches a failed new.
#include <iostream>
#include <memory>
#include <new>
#include <string>
#include <vector>

#include "../alloc/blocks.h"

struct alignas(64) Line {
    char bytes[256];
};

extern "C" {
static NAMED void leak(size_t size)
{
    checked(new char[size]);
}

static NAMED void make_garbage()
{
    for (int i = 0; i < 4; i++) {
        std::vector<char> vector(256);
        auto line = std::make_unique<Line>();
        escape(vector.data());
        aligned_to(64, line.get());
    }
    for (int i = 0; i < 2; i++)
        delete[] static_cast<char *>(checked(new (std::nothrow) char[256]));
}
}

static bool fails_with_an_exception()
{
    try {
        escape(new char[impossible_size()]);
    } catch (const std::bad_alloc &) {
        return true;
    }
    return false;
}

int main()
{
    std::cout << "ready" << std::endl;
    std::string how;
    for (uint64_t wanted; std::cin >> how >> wanted;) {
        REQUIRE(fails_with_an_exception() && !escape(new (std::nothrow) char[impossible_size()]));
        uint64_t leaked = 0;
        for (; leaked < wanted; leaked += 256) {
            leak(256);
            make_garbage();
        }
        print_figure("leak", leaked);
    }
}
