/* pipeline ROUNDS EXTRA_PERCENT: a fixed amount of work in four functions, one of which takes that much more of it. */
#include <stdlib.h>

#define STEPS_PER_PERCENT 10000

static volatile unsigned long sink;

#define STAGE(name)                                               \
    static __attribute__((noinline)) void name(long percent)      \
    {                                                             \
        unsigned long value = __LINE__;                           \
        for (long i = 0; i < percent * STEPS_PER_PERCENT; i++)    \
            value = (value ^ value >> 7) * 6364136223846793005UL; \
        sink = value + __LINE__;                                  \
    }

STAGE(parse)
STAGE(render)
STAGE(sign)
STAGE(write_log)

int main(int count, char **arguments)
{
    if (count != 3)
        return 2;
    for (long round = strtol(arguments[1], NULL, 10); round > 0; round--) {
        parse(40);
        render(30 + strtol(arguments[2], NULL, 10));
        sign(20);
        write_log(10);
    }
    return 0;
}
