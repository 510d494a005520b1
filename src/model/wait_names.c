#include "model/wait_names.h"

#include <string.h>

#include "base/macros.h"
#include "base/text.h"
#include "model/function_name.h"

static const struct {
    const char *glob;
    enum wait_role role;
} roles[] = {
    /* glibc and musl */
    {"pthread_mutex_*lock*", WAIT_ROLE_LOCK},
    {"__pthread_mutex_*lock*", WAIT_ROLE_LOCK},
    {"pthread_rwlock_*lock", WAIT_ROLE_LOCK},
    {"__pthread_rwlock_*lock*", WAIT_ROLE_LOCK},
    {"mtx_*lock", WAIT_ROLE_LOCK},
    {"__lll_*lock_wait*", WAIT_ROLE_LOCK},
    {"__lock", WAIT_ROLE_LOCK},
    {"__lockfile", WAIT_ROLE_LOCK},
    {"pthread_cond_*wait", WAIT_ROLE_CONDITION},
    {"__pthread_cond_*wait*", WAIT_ROLE_CONDITION},
    {"cnd_*wait", WAIT_ROLE_CONDITION},
    {"pthread_*join*", WAIT_ROLE_CONDITION},
    {"__pthread_*join*", WAIT_ROLE_CONDITION},
    {"thrd_join", WAIT_ROLE_CONDITION},
    {"pthread_barrier_wait", WAIT_ROLE_CONDITION},
    {"sem_*wait", WAIT_ROLE_CONDITION},
    {"__new_sem_wait*", WAIT_ROLE_CONDITION},
    {"semop", WAIT_ROLE_CONDITION},
    {"semtimedop", WAIT_ROLE_CONDITION},
    {"aio_suspend*", WAIT_ROLE_CONDITION},
    {"lio_listio*", WAIT_ROLE_CONDITION},
    {"gai_suspend", WAIT_ROLE_CONDITION},
    {"getaddrinfo_a", WAIT_ROLE_CONDITION},
    /* GLib */
    {"g_mutex_lock*", WAIT_ROLE_LOCK},
    {"g_*bit_lock*", WAIT_ROLE_LOCK},
    {"g_cond_wait*", WAIT_ROLE_CONDITION},
    /* GCC's OpenMP */
    {"GOMP_critical*_start", WAIT_ROLE_LOCK},
    {"GOMP_atomic_start", WAIT_ROLE_LOCK},
    {"omp_set_*lock", WAIT_ROLE_LOCK},
    {"gomp_mutex_lock*", WAIT_ROLE_LOCK},
    {"gomp_*barrier_wait*", WAIT_ROLE_CONDITION},
    {"gomp_sem_wait*", WAIT_ROLE_CONDITION},
    /* oneTBB's mutex and rw_mutex */
    {"tbb::detail::r1::wait_on_address*", WAIT_ROLE_LOCK},
    /* Go's own threads */
    {"runtime.lock2", WAIT_ROLE_LOCK},
    {"runtime.note*sleep*", WAIT_ROLE_CONDITION},
    /* C++, whose mutexes are pthread's */
    {"std::*__atomic_futex_unsigned*", WAIT_ROLE_CONDITION},
    {"std::*__platform_wait*", WAIT_ROLE_CONDITION},
    {"std::thread::join", WAIT_ROLE_CONDITION},
    /* CPython. On glibc, a subinterpreter's own GIL is known only by the function's name. */
    {"*Python GIL]", WAIT_ROLE_APPLICATION_LOCK},
    {"*Python stop-the-world]", WAIT_ROLE_APPLICATION_LOCK},
    {"*Python lock]", WAIT_ROLE_APPLICATION_LOCK},
    {"*Python lock or semaphore]", WAIT_ROLE_AMBIGUOUS},
    {"take_gil", WAIT_ROLE_APPLICATION_LOCK},
    /* CRuby. Before 3.3 one thread sleeps in a poll, so as to see signals too. */
    {"*Ruby GVL]", WAIT_ROLE_APPLICATION_LOCK},
    {"*Ruby mutex]", WAIT_ROLE_APPLICATION_LOCK},
    {"Kernel[#.]sleep", WAIT_ROLE_SLEEP},
    {"Thread::*Queue#pop", WAIT_ROLE_PARK},
    {"Thread::SizedQueue#push", WAIT_ROLE_PARK},
    {"Thread::ConditionVariable#wait", WAIT_ROLE_PARK},
    {"Thread::Mutex#sleep", WAIT_ROLE_PARK},
    {"Thread#join", WAIT_ROLE_PARK},
    {"Thread#value", WAIT_ROLE_PARK},
    {"Thread.stop", WAIT_ROLE_PARK},
    /* HotSpot. A thread that wakes from a condition takes the lock again beneath await, and so under none of these. */
    {"ObjectMonitor::enter*", WAIT_ROLE_APPLICATION_LOCK},
    {"java.util.concurrent.locks.Reentrant*Lock.lock*", WAIT_ROLE_APPLICATION_LOCK},
    {"java.util.concurrent.locks.Reentrant*Lock.tryLock", WAIT_ROLE_APPLICATION_LOCK},
    {"java.util.concurrent.locks.StampedLock.acquire*", WAIT_ROLE_APPLICATION_LOCK},
    {"java.lang.Thread.sleep", WAIT_ROLE_SLEEP},
    {"jdk.internal.net.http.HttpClientImpl.send", WAIT_ROLE_REPLY},
    {"io.grpc.stub.ClientCalls.blockingUnaryCall", WAIT_ROLE_REPLY},
    {"io.lettuce.core.internal.Futures.awaitOrCancel", WAIT_ROLE_REPLY},
    /* Its collectors also hold single threads back, outside any safepoint. */
    {"[XZ]PageAllocator::alloc_page_stall*", WAIT_ROLE_COLLECTOR},
    {"ShenandoahControl*::handle_alloc_failure*", WAIT_ROLE_COLLECTOR},
    {"ShenandoahPacer::*", WAIT_ROLE_COLLECTOR},
    {"GCLocker::stall_until_clear", WAIT_ROLE_COLLECTOR},
    /* V8 */
    {"*JavaScript lock]", WAIT_ROLE_APPLICATION_LOCK},
    {"*JavaScript sleep]", WAIT_ROLE_SLEEP},
    {"*JavaScript lock or condition]", WAIT_ROLE_AMBIGUOUS},
    {"*Atomics.wait]", WAIT_ROLE_SLEEP_IF_UNWOKEN},
    /* .NET */
    {"System.Threading.Monitor.*Enter*", WAIT_ROLE_APPLICATION_LOCK},
    {"System.Threading.Lock.*Enter*", WAIT_ROLE_APPLICATION_LOCK},
    {"System.Threading.ReaderWriterLockSlim.*Enter*", WAIT_ROLE_APPLICATION_LOCK},
    {"System.Threading.ReaderWriterLockSlim.WaitOnEvent", WAIT_ROLE_APPLICATION_LOCK},
    {"System.Threading.Thread.Sleep*", WAIT_ROLE_SLEEP},
    /* The Erlang VM's locks of tables and of processes */
    {"ethr_rwmutex_rlock", WAIT_ROLE_LOCK},
    {"ethr_rwmutex_rwlock", WAIT_ROLE_LOCK},
    {"erts_proc_lock_failed", WAIT_ROLE_LOCK},
    /* Rust, whose module paths vary between releases */
    {"*std::sys*Mutex*::lock_contended", WAIT_ROLE_LOCK},
    {"*std::sys*RwLock*::*_contended", WAIT_ROLE_LOCK},
    {"*std::s*Condvar*::wait*", WAIT_ROLE_CONDITION},
    {"*std::thread::*park*", WAIT_ROLE_CONDITION},
    {"*std::sync::mp[ms]c::*", WAIT_ROLE_CONDITION},
    {"*parking_lot::raw_mutex::RawMutex*::lock_slow", WAIT_ROLE_LOCK},
    {"*parking_lot::raw_rwlock::RawRwLock*", WAIT_ROLE_LOCK},
    {"*parking_lot::condvar::Condvar*", WAIT_ROLE_CONDITION},
    /* PostgreSQL's heavyweight, lightweight and spin locks */
    {"ProcSleep", WAIT_ROLE_APPLICATION_LOCK},
    {"LWLockAcquire*", WAIT_ROLE_APPLICATION_LOCK},
    {"LWLockWaitForVar", WAIT_ROLE_APPLICATION_LOCK},
    {"LockBufferForCleanup", WAIT_ROLE_APPLICATION_LOCK},
    {"perform_spin_delay", WAIT_ROLE_APPLICATION_LOCK},
    {"s_lock", WAIT_ROLE_APPLICATION_LOCK},
    /* InnoDB's row locks and latches, in MySQL and in MariaDB */
    {"lock_wait_suspend_thread", WAIT_ROLE_APPLICATION_LOCK},
    {"lock_wait", WAIT_ROLE_APPLICATION_LOCK},
    {"sync_array_wait_event", WAIT_ROLE_APPLICATION_LOCK},
    {"srw_mutex_impl*::wait*", WAIT_ROLE_APPLICATION_LOCK},
    {"ssux_lock_impl*::*_wait", WAIT_ROLE_APPLICATION_LOCK},
    /* Abseil, whose namespace has its release in it */
    {"absl::*Mutex::LockSlow", WAIT_ROLE_APPLICATION_LOCK},
    {"absl::*Mutex::[Ll]ock", WAIT_ROLE_APPLICATION_LOCK},
    {"absl::*Mutex::ReaderLock", WAIT_ROLE_APPLICATION_LOCK},
    {"absl::*SpinLock::SlowLock", WAIT_ROLE_APPLICATION_LOCK},
    {"AbslInternalPerThreadSemWait*", WAIT_ROLE_CONDITION},
    /* nginx's shared mutex, and its file and read-write locks */
    {"ngx_shmtx_lock", WAIT_ROLE_APPLICATION_LOCK},
    {"ngx_lock_fd", WAIT_ROLE_APPLICATION_LOCK},
    {"ngx_rwlock_[rw]lock", WAIT_ROLE_APPLICATION_LOCK},
};

enum wait_role wait_role_of(const char *function, const char *const *lock_frames, size_t lock_frame_count)
{
    for (size_t i = 0; i < lock_frame_count; i++) {
        if (function_name_matches(lock_frames[i], function))
            return WAIT_ROLE_APPLICATION_LOCK;
    }
    for (size_t i = 0; i < ARRAY_LENGTH(roles); i++) {
        char first = roles[i].glob[0];
        if ((first == '*' || first == '[' || first == function[0]) && function_name_matches(roles[i].glob, function))
            return roles[i].role;
    }
    return WAIT_ROLE_NONE;
}

static bool starts_with_any(const char *text, const char *const *prefixes, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (text_starts_with(text, prefixes[i]))
            return true;
    }
    return false;
}

bool wait_is_release(const char *function)
{
    static const char *const prefixes[] = {
        "LockRelease",      "LWLockRelease", "ProcReleaseLocks", "ResourceOwnerRelease",
        "ngx_shmtx_unlock", "ngx_unlock_fd", "drop_gil"};
    return starts_with_any(function, prefixes, ARRAY_LENGTH(prefixes)) || strstr(function, ".deferwrap");
}

bool wait_is_semaphore(const char *function)
{
    static const char *const prefixes[] = {"sem_wait", "sem_timedwait", "sem_clockwait",           "__new_sem_wait",
                                           "semop",    "semtimedop",    "std::counting_semaphore<"};
    return starts_with_any(function, prefixes, ARRAY_LENGTH(prefixes));
}

bool wait_explains_semaphore(const char *function)
{
    static const char *const prefixes[] = {"PyThread_",    "PyEval_",       "PyObject_",      "_PyObject_",
                                           "_PyFunction_", "_PySemaphore_", "_PyParkingLot_", "PosixSemaphore::"};
    return starts_with_any(function, prefixes, ARRAY_LENGTH(prefixes));
}

bool wait_is_c_library(const char *path)
{
    static const char *const prefixes[] = {"libc.", "libc-2.", "libpthread", "ld-musl"};
    return starts_with_any(text_base_name(path), prefixes, ARRAY_LENGTH(prefixes));
}
