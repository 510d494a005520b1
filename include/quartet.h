/* Quartet as a library: CPU, allocation, lock and off-CPU profiles of this process or of others.
 *
 * The library installs no signal handler, changes no limit, never prints and never exits. Its threads block every
 * signal, and its descriptors close on exec. Options are named by text and both types are opaque, so later releases
 * can add to them without breaking a program that is already built.
 *
 * Every function but quartet_free is thread-safe. Those that return int give 0, or a negative errno value; they then
 * fill `error`, which may be NULL. */
#ifndef QUARTET_H
#define QUARTET_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#pragma GCC visibility push(default)

struct quartet;
struct quartet_batch;

struct quartet_error {
    char message[512]; /* one line for a person, which names the cause */
};

/* The release, such as "1.2.0". */
const char *quartet_version(void);

/* A profiler that is not running, with the defaults of `quartet record` but no output folder. Unless "pid" or "all"
 * is set, it profiles the calling process and its descendants. NULL when out of memory. */
struct quartet *quartet_new(void);

/* Stops it first if need be. Accepts NULL. Not for a callback. In a child of fork, it leaves a profiler that was
 * running at the fork alone: that one is the parent's, and every other function fails on it with -ECHILD. */
void quartet_free(struct quartet *quartet);

/* Sets an option by its long name on the command line, without the dashes: quartet_set(quartet, "period", "10s", 0).
 * A flag takes "true" or "false", a repeatable option gains a value, and NULL puts the default back. The environment
 * is not read. While running, only "frequency" and "period" can be set; the others give -EBUSY. */
int quartet_set(struct quartet *quartet, const char *name, const char *value, struct quartet_error *error);

/* Callbacks can run on any thread, but never two of one kind at once, and none after quartet_stop has returned. They
 * may use the quartet_batch functions; those that take the profiler give -EDEADLK there. Set them while stopped. */

/* The batch is lent until the callback returns. While it runs, later windows wait in a bounded queue. */
typedef void quartet_batch_callback(void *context, struct quartet_batch *batch);
int quartet_on_batch(struct quartet *quartet, quartet_batch_callback *callback, void *context,
                     struct quartet_error *error);

enum quartet_log_level {
    QUARTET_LOG_ERROR,
    QUARTET_LOG_WARNING,
    QUARTET_LOG_INFO,
    QUARTET_LOG_DEBUG
};

/* The message is one line of valid UTF-8. Without a callback, messages are dropped. Profiling never waits for the
 * callback: while it runs, later messages wait in a bounded queue. quartet_stop waits for a call that is under way. */
typedef void quartet_log_callback(void *context, enum quartet_log_level level, const char *message);
int quartet_on_log(struct quartet *quartet, quartet_log_callback *callback, void *context, struct quartet_error *error);

/* Returns once the first window is open. After a failure nothing is left behind, and it can be tried again. */
int quartet_start(struct quartet *quartet, struct quartet_error *error);

/* Ends the open window, delivers what is queued for up to "flush-timeout", and releases everything but the options.
 * It is stopped even after a failure, which means that a batch was lost. Does nothing when already stopped. */
int quartet_stop(struct quartet *quartet, struct quartet_error *error);

/* `profiles` is NULL for all, or a list such as "cpu,lock". Each ends the window, and returns once the change holds. */
int quartet_enable(struct quartet *quartet, const char *profiles, struct quartet_error *error);
int quartet_disable(struct quartet *quartet, const char *profiles, struct quartet_error *error);

/* Builds the engine and the collectors again. Settings, sinks and the numbering of batches go on. */
int quartet_restart(struct quartet *quartet, struct quartet_error *error);

/* The open window so far, which goes on undisturbed. No callback or sink sees this batch; the caller releases it. */
int quartet_snapshot(struct quartet *quartet, struct quartet_batch **batch, struct quartet_error *error);

/* The JSON object that the control command `status` gives. The caller frees it with free(). */
int quartet_status(struct quartet *quartet, char **json, struct quartet_error *error);

/* A batch never changes, and can outlive its profiler. */
struct quartet_batch *quartet_batch_hold(struct quartet_batch *batch);
void quartet_batch_release(struct quartet_batch *batch); /* accepts NULL */

uint64_t quartet_batch_seq(const struct quartet_batch *batch);
/* Nanoseconds since 1970. */
uint64_t quartet_batch_start_ns(const struct quartet_batch *batch);
uint64_t quartet_batch_end_ns(const struct quartet_batch *batch);

/* The gzipped pprof of "cpu", "alloc", "lock" or "offcpu"; NULL if the batch lacks it. It lasts as the batch does. */
const void *quartet_batch_profile(const struct quartet_batch *batch, const char *profile, size_t *size);
/* The bytes of batch.json, with no NUL after them. */
const void *quartet_batch_manifest(const struct quartet_batch *batch, size_t *size);

/* Writes the batch's own folder into this one, which is created if need be. */
int quartet_batch_write(const struct quartet_batch *batch, const char *folder, struct quartet_error *error);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#endif
