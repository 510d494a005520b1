/* Spins for ever. It has no C library, so that it builds without a 32-bit one. */
void _start(void); /* NOLINT */

void _start(void) /* NOLINT */
{
    for (;;)
        __asm__ volatile("");
}
