#include "cli/signal_watch.h"

#include <poll.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "base/thread.h"

static bool is_ignored(int number)
{
    struct sigaction action;
    return sigaction(number, NULL, &action) == 0 && action.sa_handler == SIG_IGN;
}

static bool is_interrupt(int number)
{
    return number == SIGINT || number == SIGTERM || number == SIGHUP;
}

/* A terminal signals its whole foreground group, except that a hang-up goes to the session's leader alone. */
static bool has_reached_command(const struct signal_watch *watch, const struct signalfd_siginfo *info)
{
    if (info->ssi_pid == (uint32_t)watch->command_pid)
        return true;
    bool is_from_terminal = info->ssi_code == SI_KERNEL && info->ssi_signo != SIGALRM;
    bool is_for_leader = info->ssi_signo == SIGHUP && getsid(0) == getpid();
    return is_from_terminal && !is_for_leader && getpgid(watch->command_pid) == getpgrp();
}

static void reap(struct signal_watch *watch)
{
    int status;
    if (!watch->command_pid || waitpid(watch->command_pid, &status, WNOHANG) != watch->command_pid)
        return;
    watch->command_pid = 0;
    watch->wait_status = status;
    wakeup_signal(watch->exited_fd);
    /* Whoever interrupted the command does not want to wait for descendants that outlive it. */
    if (watch->interrupts)
        wakeup_signal(watch->stop_fd);
}

static void take_signal(struct signal_watch *watch, const struct signalfd_siginfo *info)
{
    int number = (int)info->ssi_signo;
    if (number == SIGCHLD) {
        reap(watch);
        return;
    }
    if (watch->command_pid && !has_reached_command(watch, info))
        kill(watch->command_pid, number);
    /* To a command, SIGHUP often means to reload. */
    if (!is_interrupt(number) || (number == SIGHUP && (watch->command_pid || is_ignored(SIGHUP))))
        return;

    /* The first is the command's to act on, so that its way out is recorded too. */
    bool is_repeated = watch->interrupts++;
    if (!watch->command_pid || is_repeated)
        wakeup_signal(watch->stop_fd);
    if (is_repeated && (!watch->command_pid || watch->is_flushing))
        wakeup_signal(watch->cancel_fd);
}

static void *run(void *argument)
{
    struct signal_watch *watch = argument;
    struct pollfd fds[] = {{.fd = watch->signal_fd, .events = POLLIN}, {.fd = watch->quit_fd, .events = POLLIN}};
    reap(watch);
    while (!fds[1].revents) {
        struct signalfd_siginfo info;
        poll(fds, ARRAY_LENGTH(fds), -1);
        while (read(watch->signal_fd, &info, sizeof(info)) == sizeof(info))
            take_signal(watch, &info);
    }
    return NULL;
}

static void close_descriptors(struct signal_watch *watch)
{
    file_close(&watch->stop_fd);
    file_close(&watch->cancel_fd);
    file_close(&watch->exited_fd);
    file_close(&watch->quit_fd);
    file_close(&watch->signal_fd);
}

int signal_watch_start(struct signal_watch *watch, pid_t command_pid, struct error *error)
{
    static const int always[] = {SIGINT, SIGTERM, SIGHUP};
    static const int with_command[] = {SIGCHLD, SIGQUIT, SIGUSR1, SIGUSR2, SIGALRM, SIGWINCH};
    sigset_t set;
    sigemptyset(&set);
    for (size_t i = 0; i < ARRAY_LENGTH(always); i++)
        sigaddset(&set, always[i]);
    for (size_t i = 0; command_pid && i < ARRAY_LENGTH(with_command); i++)
        sigaddset(&set, with_command[i]);
    for (int number = SIGRTMIN; command_pid && number <= SIGRTMAX; number++)
        sigaddset(&set, number);
    pthread_sigmask(SIG_BLOCK, &set, NULL);

    /* A closed standard error or a limit on file sizes is an error to report, not a reason to die. */
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    /* A message from the background must not stop the whole job, and the command with it. */
    signal(SIGTTOU, SIG_IGN);

    *watch = (struct signal_watch){
        .stop_fd = wakeup_new(error),
        .cancel_fd = wakeup_new(error),
        .exited_fd = wakeup_new(error),
        .quit_fd = wakeup_new(error),
        .command_pid = command_pid,
    };
    watch->signal_fd = signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK);
    if (watch->signal_fd < 0)
        error_set_errno(error, errno, "cannot watch for signals");
    else if (watch->stop_fd >= 0 && watch->cancel_fd >= 0 && watch->exited_fd >= 0 && watch->quit_fd >= 0 &&
             thread_start(&watch->thread, "quartet-signals", run, watch, error) == 0)
        return 0;
    close_descriptors(watch);
    return -1;
}

void signal_watch_stop(struct signal_watch *watch)
{
    wakeup_signal(watch->quit_fd);
    pthread_join(watch->thread, NULL);
    close_descriptors(watch);
}
