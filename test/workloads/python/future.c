/* Has the symbols of a CPython that is yet to be released. */
#include <time.h>

const unsigned long Py_Version = 0x036300f0;
char _PyRuntime[4096]; /* NOLINT(bugprone-reserved-identifier, cert-dcl37-c, cert-dcl51-cpp) */

__attribute__((noinline)) void PyEval_EvalCode(void)
{
    while (clock() < CLOCKS_PER_SEC / 5) {
        for (volatile int i = 0; i < 100000;)
            i = i + 1;
    }
}

int main(void)
{
    PyEval_EvalCode();
}
