#include "runtime/go/gaps.h"

#include "runtime/go/variables.h"

#define TEXT(number) #number
#define RELEASE(number) "1." TEXT(number)
#define KNOWN_RELEASES "Build it with Go " RELEASE(GO_OLDEST_RELEASE) " to " RELEASE(GO_NEWEST_RELEASE)
#define BLOCK_PROFILE "runtime.SetBlockProfileRate(10000)"
#define MUTEX_PROFILE "runtime.SetMutexProfileFraction(10)"
#define ALLOC PROFILE_BIT(PROFILE_ALLOC)
#define LOCK PROFILE_BIT(PROFILE_LOCK)
#define OFFCPU PROFILE_BIT(PROFILE_OFFCPU)

const struct coverage_gap go_gaps[GO_GAPS] = {
    [GO_GAP_UNKNOWN_TABLE] = {PROFILE_BIT(PROFILE_CPU) | OFFCPU, COVERAGE_PARTIAL,
                              "Go's own names, lines and callers, since its function table is of an unknown kind",
                              KNOWN_RELEASES " for a 64-bit processor"},
    [GO_GAP_UNKNOWN_RECORDS] = {ALLOC | LOCK, COVERAGE_NONE,
                                "Go's allocations and waits for locks, since Quartet does not know how this release of "
                                "Go records them",
                                KNOWN_RELEASES ", or use a newer Quartet"},
    [GO_GAP_UNREADABLE] = {ALLOC | LOCK, COVERAGE_NONE,
                           "Go's allocations and waits for locks, since the process's memory may not be read",
                           "Run Quartet with sudo, or give it CAP_SYS_PTRACE"},
    [GO_GAP_SAMPLING_OFF] = {ALLOC, COVERAGE_NONE,
                             "Go's allocations, since its sampling is off, as in any program that cannot write a heap "
                             "profile; only the pages that it touches are shown",
                             "Import net/http/pprof, and do not set runtime.MemProfileRate to 0"},
    [GO_GAP_C_ALLOCATION] = {ALLOC, COVERAGE_PARTIAL, "what its C code allocates; only the Go heap is shown", NULL},
    [GO_GAP_LOCKS] = {LOCK, COVERAGE_NONE,
                      "the holders and counts of waits for sync.Mutex and sync.RWMutex, since Go's block and mutex "
                      "profiles are off; the waiting goroutines are in task_wait",
                      "Call " BLOCK_PROFILE " and " MUTEX_PROFILE " in the program"},
    [GO_GAP_WAITERS] = {LOCK, COVERAGE_PARTIAL,
                        "which functions waited for Go's locks, since its block profile is off; the delay and the "
                        "holders are shown",
                        "Call " BLOCK_PROFILE " in the program"},
    [GO_GAP_QUEUED_WAITERS] = {LOCK, COVERAGE_PARTIAL,
                               "the delay of all but the first goroutine in a lock's queue, which the mutex profile "
                               "leaves out before Go 1.22",
                               "Call " BLOCK_PROFILE " in the program"},
    [GO_GAP_HOLDERS] =
        {LOCK, COVERAGE_PARTIAL,
         "which functions held Go's locks, since its mutex profile is off; the delay and the waiters are "
         "shown",
         "Call " MUTEX_PROFILE " in the program"},
    [GO_GAP_UNKNOWN_GOROUTINES] = {OFFCPU, COVERAGE_PARTIAL,
                                   "goroutines' waits, since Quartet does not know how this release of Go lists them",
                                   KNOWN_RELEASES ", or use a newer Quartet"},
    [GO_GAP_UNREADABLE_GOROUTINES] = {OFFCPU, COVERAGE_PARTIAL,
                                      "goroutines' waits, since the process's memory may not be read",
                                      "Run Quartet with sudo, or give it CAP_SYS_PTRACE"},

    [GO_GAP_ENDED] = {0, COVERAGE_PARTIAL,
                      "the Go program's last moments, since its records ended with it, after their last reading", NULL},
    [GO_GAP_FORGOTTEN] = {0, COVERAGE_PARTIAL, "some Go programs that ended, since too many did so in one window",
                          "Use a shorter --period"},
    [GO_GAP_AFTER_PAUSE] = {0, COVERAGE_PARTIAL,
                            "Go's records in the first window after a pause, since they also count the pause", NULL},
    [GO_GAP_READING_FAILED] = {0, COVERAGE_PARTIAL,
                               "some of Go's records, since their list could not be read to its end", NULL},
    [GO_GAP_STACKS] = {0, COVERAGE_PARTIAL,
                       "the stacks of Go's records that did not fit in memory; their values are under [overflow]",
                       "Raise --max-memory"},
    [GO_GAP_PAIRS] = {0, COVERAGE_PARTIAL,
                      "the holders in some waits for Go's locks, since Go does not record who waited for whom",
                      "Go's own mutex profile, at /debug/pprof/mutex, lists all holders"},
};

void go_gap_add(struct coverage *coverage, const struct process_identity *process, enum go_gap gap,
                enum profile_kind kind)
{
    struct coverage_gap of_profile = go_gaps[gap];
    of_profile.profiles = PROFILE_BIT(kind);
    coverage_add(coverage, process, &of_profile);
}
