#include "shim/sampler_thread.h"

#define WAYS 16

/* Whole pages, since a fork wipes them. */
_Alignas(4096) struct thread_slot thread_slots[1u << THREAD_SLOT_BITS];

struct sampler_thread *thread_slots_claim(void)
{
    uint64_t pointer = thread_pointer();
    size_t home = (size_t)(thread_slots_home(pointer) - thread_slots);
    for (size_t way = 0; way < WAYS; way++) {
        struct thread_slot *slot = &thread_slots[home ^ way];
        uint64_t owner = __atomic_load_n(&slot->owner, __ATOMIC_RELAXED);
        if (owner == pointer || (!owner && __atomic_compare_exchange_n(&slot->owner, &owner, pointer, false,
                                                                       __ATOMIC_RELAXED, __ATOMIC_RELAXED)))
            return &slot->thread;
    }
    /* Nothing tells of a thread's end, so after thousands of stacks most owners are gone. One that is not takes another
     * slot in the same way. */
    struct thread_slot *slot = &thread_slots[home ^ sampler_thread_salt() % WAYS];
    __atomic_store_n(&slot->owner, pointer, __ATOMIC_RELAXED);
    slot->thread.countdown = 0;
    return &slot->thread;
}
