/*
 * Go has no pools or loops of its own by which to know a wait for work: a worker and a request both receive from a
 * channel. So after the few functions that settle it, a goroutine's behaviour decides. docs/tasks.md has the rules.
 */
#include "batch/goroutine_classifier.h"

#include <fnmatch.h>
#include <string.h>

#include "base/text.h"
#include "model/frame_traits.h"

enum sign {
    LOCKS = 1 << 0,
    CALLS_PEER = 1 << 1,
    SERVES_REQUEST = 1 << 2,
    SENDS = 1 << 3,
    TAKES_WORK = 1 << 4,
    RANGES = 1 << 5,
    SELECTS = 1 << 6,
    /* The others count only from the leaf to the innermost function of the user's own. */
    ANYWHERE = SERVES_REQUEST,
};

/* clang-format off */
static const struct {
    const char *glob;
    enum sign sign;
} signs[] = {
    /* Before Go 1.20 the reason is just "semacquire". */
    {"sync.(?Mutex).Lock", LOCKS}, {"sync.(?RWMutex).*Lock", LOCKS},
    /* A wait for a free connection is a select. */
    {"database/sql.(?DB).conn", LOCKS}, {"*x/sync/semaphore.(?Weighted).Acquire", LOCKS},
    {"github.com/jackc/puddle*.(?Pool*).Acquire", LOCKS}, {"github.com/*/pool.(?ConnPool).waitTurn", LOCKS},
    /* Another goroutine reads the socket for these. */
    {"net/http.(?persistConn).roundTrip", CALLS_PEER}, {"net/http.(?Transport).getConn", CALLS_PEER},
    {"net/http*.(?*ClientConn).?oundTrip", CALLS_PEER}, {"net.(?Resolver).lookupIPAddr", CALLS_PEER},
    {"net.(?netFD).connect", CALLS_PEER}, {"golang.org/x/net/http2.(?ClientConn).?oundTrip", CALLS_PEER},
    {"google.golang.org/grpc/internal/transport.(?*Stream).waitOnHeader", CALLS_PEER},

    {"*.ServeHTTP", SERVES_REQUEST}, {"google.golang.org/grpc.(?Server).processUnaryRPC", SERVES_REQUEST},
    {"runtime.chansend", SENDS}, {"internal/poll.(?pollDesc).waitWrite", SENDS},

    {"internal/poll.(?FD).Accept", TAKES_WORK}, {"runtime.block", TAKES_WORK}, {"runtime.coroswitch*", TAKES_WORK},
    {"k8s.io/client-go/util/workqueue.*.Get", TAKES_WORK}, {"k8s.io/client-go/tools/cache.*FIFO).Pop", TAKES_WORK},
    {"k8s.io/apimachinery/pkg/util/wait.BackoffUntil*", TAKES_WORK},

    {"runtime.chanrecv2", RANGES}, {"runtime.selectgo", SELECTS},
};

/* A goroutine that begins in one of these reads a connection for others. */
static const char *const reader_endings[] = {".reader", ".readLoop", ".recvLoop"};
/* clang-format on */

struct shape {
    unsigned signs;
    size_t own_count;  /* of frames of the user's own */
    const char *entry; /* the outermost of those */
    bool is_whole;
    bool is_runtimes_own;
};

static unsigned signs_of(const char *function)
{
    unsigned found = 0;
    for (size_t i = 0; i < ARRAY_LENGTH(signs); i++)
        if ((signs[i].glob[0] == '*' || signs[i].glob[0] == function[0]) && fnmatch(signs[i].glob, function, 0) == 0)
            found |= signs[i].sign;
    return found;
}

static struct shape shape_of(const struct frame_symbols *symbols, const struct sample_set *tasks, uint32_t stack)
{
    struct shape shape = {.entry = "", .is_whole = true, .is_runtimes_own = true};
    for (; stack != SAMPLE_EMPTY_STACK; stack = sample_set_node(tasks, stack).caller) {
        struct frame frame = sample_set_frame(tasks, sample_set_node(tasks, stack).frame);
        size_t line_count;
        const struct named_line *lines = frame_symbols_find(symbols, frame, &line_count);
        shape.is_whole &= frame.source != NULL;
        for (size_t i = 0; frame.source && i < line_count; i++) {
            const char *function = frame_symbols_text(symbols, lines[i].function);
            unsigned found = signs_of(function);
            shape.signs |= shape.own_count ? found & ANYWHERE : found;
            shape.is_runtimes_own &= text_starts_with(function, "runtime.");
            if (frame_is_go_library(function))
                continue;
            shape.own_count++;
            shape.entry = function;
        }
    }
    shape.is_runtimes_own &= shape.is_whole;
    return shape;
}

static bool is_reader(const char *function)
{
    for (size_t i = 0; i < ARRAY_LENGTH(reader_endings); i++)
        if (text_ends_with(function, reader_endings[i]))
            return true;
    return false;
}

static bool waits_for_work(const struct shape *shape, enum wait_kind wait, const struct sample_row *row,
                           uint64_t window_ns)
{
    if (shape->signs & TAKES_WORK || (shape->is_whole && !shape->own_count))
        return true;
    if (wait == WAIT_NETWORK)
        return is_reader(shape->entry) && task_row_is_mostly(row, TASK_VALUE_OLD_TASK);
    bool is_in_entry = shape->is_whole && shape->own_count == 1, ranges = shape->signs & RANGES;
    /* Requests come in numbers. One goroutine that is nearly always in one select is a loop over events. */
    double count = (double)row->values[TASK_VALUE_WAITING] / (double)window_ns;
    bool is_event_loop = shape->signs & SELECTS && count > TASK_MOSTLY && count < 2 * TASK_MOSTLY;
    /* Before Go 1.22 the wrapper of a go statement is named like any closure. */
    bool is_near_entry = is_in_entry || (shape->is_whole && shape->own_count == 2 && strstr(shape->entry, ".func"));
    bool is_worker = is_in_entry || (is_near_entry && shape->signs & SELECTS);
    return task_row_is_mostly(row, TASK_VALUE_OLD_WAIT) || (is_near_entry && ranges) ||
           ((is_worker || ranges || is_event_loop) && task_row_is_mostly(row, TASK_VALUE_OLD_TASK));
}

struct task_class goroutine_classify(const struct frame_symbols *symbols, const struct sample_set *tasks,
                                     const struct sample_row *row, uint64_t window_ns)
{
    struct shape shape = shape_of(symbols, tasks, row->key.stack);
    enum wait_kind wait = row->key.variant;
    if (wait == WAIT_CONDITION)
        wait = shape.signs & LOCKS ? WAIT_LOCK : shape.signs & CALLS_PEER ? WAIT_NETWORK : wait;
    if (shape.is_runtimes_own)
        return (struct task_class){wait, TASK_IDLE};
    /* A handler that has long been reading from its own client has taken the connection over, as for a WebSocket. */
    if (wait == WAIT_NETWORK && shape.signs == SERVES_REQUEST && task_row_is_mostly(row, TASK_VALUE_OLD_TASK))
        return (struct task_class){wait, TASK_AS_READ};
    if (wait == WAIT_LOCK || wait == WAIT_CPU || shape.signs & (SERVES_REQUEST | CALLS_PEER | SENDS))
        return (struct task_class){wait, TASK_NOT_IDLE};
    return (struct task_class){wait, waits_for_work(&shape, wait, row, window_ns) ? TASK_IDLE : TASK_AS_READ};
}
