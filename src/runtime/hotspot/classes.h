/* Finds the JDK's own classes, and their fields by name. They are never unloaded. One thread at a time. */
#pragma once

#include "base/hash_table.h"
#include "process/memory_cache.h"
#include "runtime/hotspot/heap_layout.h"

/* The names of all fields that are read, of whichever class. */
/* clang-format off */
#define JAVA_FIELDS(X)                                                                                             \
    /* ThreadContainers, and the containers */                                                                     \
    X(CONTAINER_REGISTRY) X(ROOT_CONTAINER) X(VTHREADS) X(referent) X(threads) X(virtualThreads) X(flock)          \
    X(previous)                                                                                                    \
    /* ConcurrentHashMap */                                                                                        \
    X(map) X(table) X(baseCount) X(counterCells) X(value) X(key) X(next) X(nextTable) X(first)                     \
    /* VirtualThread, Continuation and StackChunk */                                                               \
    X(DEFAULT_SCHEDULER) X(STARTED) X(RUNNABLE) X(UNPARKED) X(YIELDED) X(UNBLOCKED) X(PARKED) X(TIMED_PARKED)      \
    X(BLOCKED) X(WAIT) X(TIMED_WAIT) X(state) X(tid) X(NEXT_TID_OFFSET) X(headStackableScopes) X(cont) X(tail)     \
    X(parent) X(size) X(sp) X(bottom) X(argsize)                                                                   \
    /* Sockets */                                                                                                  \
    X(readLock) X(sync) X(exclusiveOwnerThread) X(localport) X(port) X(address) X(localAddress) X(remoteAddress)   \
    X(holder) X(addr) X(holder6) X(ipaddress)
/* clang-format on */

enum java_field {
#define X(name) FIELD_##name,
    JAVA_FIELDS(X)
#undef X
    JAVA_FIELD_COUNT
};

struct java_class {
    uint64_t address;
    int32_t shape; /* an instance's size, or else negative */
    /* In an instance, or for a static field in the class's mirror. 0 for one that it lacks. */
    uint16_t offsets[JAVA_FIELD_COUNT];
};

struct java_classes {
    const struct hotspot_heap_layout *layout;
    struct hash_table known;
    uint16_t hints[128]; /* indexes in that, by a hash of the address */
    uint64_t loader;
    uint64_t newest; /* of the loader's classes, when they were last searched */
    /* Each is 0 until it has been found. */
    uint64_t virtual_thread, containers, flock, identifiers;
};

/* Borrows the layout. */
void java_classes_init(struct java_classes *classes, const struct hotspot_heap_layout *layout);
void java_classes_clear(struct java_classes *classes);

/* False until the VM has loaded its first classes. */
bool java_classes_find_first(struct java_classes *classes, struct memory_cache *memory);
/* One that the VM loads as it starts, and lists soon after Thread. 0 if there is none, or not yet: see `is_starting`.
 */
uint64_t java_classes_find_own(struct java_classes *classes, struct memory_cache *memory, const char *name,
                               bool *is_starting);
/* Looks for the rest among those that have been loaded since the last call. */
void java_classes_find_more(struct java_classes *classes, struct memory_cache *memory);

/* Holds until the next call. One that is not the JDK's own, or no class at all, has no fields. */
const struct java_class *java_classes_get(struct java_classes *classes, struct memory_cache *memory, uint64_t address);
