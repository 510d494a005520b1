/* alloc_operators: uses each operator new and delete from a function of its own, and prints what each allocated.
 * Also built as a plug-in for alloc_host. */
#include <new>
#include <vector>

#include "blocks.h"

static constexpr std::align_val_t line{64};
using std::nothrow;

/* C linkage keeps the names plain. */
extern "C" {
EXERCISE(use_new, operator new(size), operator delete(block))
EXERCISE(use_new_array, operator new[](size), operator delete[](block))
EXERCISE(use_sized, operator new(size), operator delete(block, size))
EXERCISE(use_sized_array, operator new[](size), operator delete[](block, size))
EXERCISE(use_nothrow, operator new(size, nothrow), operator delete(block, nothrow))
EXERCISE(use_nothrow_array, operator new[](size, nothrow), operator delete[](block, nothrow))
EXERCISE(use_aligned, aligned_to(64, operator new(size, line)), operator delete(block, line))
EXERCISE(use_aligned_array, aligned_to(64, operator new[](size, line)), operator delete[](block, line))
EXERCISE(use_aligned_sized, operator new(size, line), operator delete(block, size, line))
EXERCISE(use_aligned_sized_array, operator new[](size, line), operator delete[](block, size, line))
EXERCISE(use_aligned_nothrow, operator new(size, line, nothrow), operator delete(block, line, nothrow))
EXERCISE(use_aligned_nothrow_array, operator new[](size, line, nothrow), operator delete[](block, line, nothrow))
}

static int handler_calls;

static void give_up_on_third_call()
{
    if (++handler_calls == 3)
        std::set_new_handler(nullptr);
}

struct handler_error : std::bad_alloc {
};

static void throw_own_error()
{
    throw handler_error();
}

template <typename Error, typename Call> static bool throws(Call call)
{
    try {
        escape(call());
    } catch (const Error &) {
        return true;
    }
    return false;
}

static void check_failures()
{
    REQUIRE(throws<std::bad_alloc>([] { return operator new(impossible_size()); }));
    REQUIRE(throws<std::bad_alloc>([] { return operator new[](impossible_size(), line); }));
    REQUIRE(throws<std::bad_alloc>([] { return escape(std::vector<char>(impossible_size()).data()); }));
    REQUIRE(!escape(operator new(impossible_size(), nothrow)));
    REQUIRE(!escape(operator new[](impossible_size(), line, nothrow)));

    std::set_new_handler(give_up_on_third_call);
    REQUIRE(throws<std::bad_alloc>([] { return operator new(impossible_size()); }));
    REQUIRE(handler_calls == 3);
    std::set_new_handler(throw_own_error);
    try {
        escape(operator new(impossible_size()));
    } catch (const std::bad_alloc &error) {
        /* jemalloc replaces it with a plain bad_alloc. */
        print_figure("caught_handlers_error", dynamic_cast<const handler_error *>(&error) != nullptr);
    }
    REQUIRE(!escape(operator new(impossible_size(), nothrow)));
    std::set_new_handler(nullptr);
}

/* Failures come first, so that the counts show that an exception leaves the sampler working. */
extern "C" void run_plugin()
{
    check_failures();
    PRINT_USAGE(use_new);
    PRINT_USAGE(use_new_array);
    PRINT_USAGE(use_sized);
    PRINT_USAGE(use_sized_array);
    PRINT_USAGE(use_nothrow);
    PRINT_USAGE(use_nothrow_array);
    PRINT_USAGE(use_aligned);
    PRINT_USAGE(use_aligned_array);
    PRINT_USAGE(use_aligned_sized);
    PRINT_USAGE(use_aligned_sized_array);
    PRINT_USAGE(use_aligned_nothrow);
    PRINT_USAGE(use_aligned_nothrow_array);
}

int main()
{
    run_plugin();
    return 0;
}
