#include "base/spare_threads.h"

#include <unistd.h>

#include "base/macros.h"
#include "support/test.h"

struct job {
    sem_t *awaited; /* or NULL */
    sem_t done;
    pid_t tid;
};

static sem_t *run(void *argument)
{
    struct job *job = argument;
    if (job->awaited)
        sem_wait(job->awaited);
    job->tid = gettid();
    return &job->done;
}

static void start(struct job *job)
{
    sem_init(&job->done, 0, 0);
    assert_int_equal(spare_threads_run("spare", run, job), 0);
}

static pid_t run_one(void)
{
    struct job job = {0};
    start(&job);
    sem_wait(&job.done);
    return job.tid;
}

static void jobs_in_a_row_share_threads(void **state UNUSED)
{
    int changes = 0;
    for (pid_t i = 0, last = run_one(); i < 1000; i++) {
        pid_t tid = run_one();
        changes += tid != last;
        last = tid;
    }
    /* A busy machine can keep this thread waiting for longer than the other does. */
    assert_in_range(changes, 0, 200);
    spare_threads_dismiss();
}

static void a_job_that_hangs_holds_up_no_other(void **state UNUSED)
{
    sem_t released;
    sem_init(&released, 0, 0);
    struct job hung = {.awaited = &released};
    run_one();
    start(&hung);
    pid_t other = run_one();
    spare_threads_dismiss();
    sem_post(&released);
    sem_wait(&hung.done);
    assert_int_not_equal(hung.tid, other);
    spare_threads_dismiss();
}

static void a_dismissed_thread_gets_no_more_jobs(void **state UNUSED)
{
    pid_t before = run_one();
    spare_threads_dismiss();
    assert_int_not_equal(run_one(), before);
    spare_threads_dismiss();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(jobs_in_a_row_share_threads),
        cmocka_unit_test(a_job_that_hangs_holds_up_no_other),
        cmocka_unit_test(a_dismissed_thread_gets_no_more_jobs),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
