/* Goes through some runs of the runtime's list of goroutines. */
#pragma once

#include "runtime/go/goroutine.h"
#include "runtime/go/goroutine_zones.h"

struct listed_goroutine {
    uint64_t address;
    uint32_t place; /* in the list */
    uint32_t pick;  /* the index of the one that it belongs to */
};

/* Called just after a suspended goroutine has been read. False gives up. */
typedef bool goroutine_visitor(void *context, struct listed_goroutine listed, const struct goroutine *goroutine);

struct goroutine_census {
    const struct goroutine_target *target;
    uint64_t list; /* runtime.allgs */
    size_t length;
    const goroutine_pick_list *picks;
    struct task_reading *reading;
    goroutine_visitor *visit;
    void *context;
};

/* False if the goroutines cannot be read. */
bool goroutine_census_take(const struct goroutine_census *census);
