/* Preloaded into PHP, asks it from a timer's signal which function it runs, and appends that to active.txt. Unlike an
 * extension's sampler it does not wait for the next check for interrupts, which may be in another function. */
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>
#include <time.h>

const char *get_active_function_name(void);
const char *get_active_class_name(const char **separator);

static int output_fd;

static struct iovec part_of(const char *text)
{
    return (struct iovec){(void *)text, strlen(text)};
}

static void take_sample(int signal_number)
{
    (void)signal_number;
    const char *function = get_active_function_name(), *separator;
    if (!function)
        return;
    const char *class = get_active_class_name(&separator);
    struct iovec parts[] = {part_of(class), part_of(separator), part_of(function), part_of("\n")};
    if (writev(output_fd, parts, sizeof(parts) / sizeof(*parts)) < 0)
        abort();
}

__attribute__((constructor)) static void start(void)
{
    const struct timespec period = {.tv_nsec = 4000000};
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGRTMAX};
    timer_t timer;
    unsetenv("LD_PRELOAD");
    output_fd = open("active.txt", O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0644);
    if (output_fd < 0 ||
        sigaction(SIGRTMAX, &(struct sigaction){.sa_handler = take_sample, .sa_flags = SA_RESTART}, NULL) < 0 ||
        timer_create(CLOCK_THREAD_CPUTIME_ID, &event, &timer) < 0 ||
        timer_settime(timer, 0, &(struct itimerspec){period, period}, NULL) < 0)
        abort();
}
