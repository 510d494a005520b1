/* Exports what CPython 2.7 does, and none of what 3.8 added. Waits for a line. */
#include <stdio.h>

void PyEval_EvalCode(void); /* NOLINT */

void PyEval_EvalCode(void) /* NOLINT */
{
    puts("ready");
    fflush(stdout);
    getchar();
}

int main(void)
{
    PyEval_EvalCode();
}
