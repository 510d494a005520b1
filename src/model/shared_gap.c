#include "model/shared_gap.h"

#include <pthread.h>
#include <string.h>

#define MAX_SHARED_GAPS 256

struct shared_gap {
    struct coverage_gap gap;
    size_t references;
    char texts[];
};

/* A program belongs to no one object that its users could name, and equal texts are equal in every profiler. */
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct shared_gap *held[MAX_SHARED_GAPS];
static size_t held_count;

static struct shared_gap *find_or_add(const struct coverage_gap *gap)
{
    for (size_t i = 0; i < held_count; i++) {
        if (coverage_gap_equals(&held[i]->gap, gap))
            return held[i];
    }
    const char *remedy = gap->remedy ? gap->remedy : "";
    size_t reason_bytes = strlen(gap->reason) + 1, remedy_bytes = strlen(remedy) + 1;
    struct shared_gap *copy = held_count < MAX_SHARED_GAPS ? malloc(sizeof(*copy) + reason_bytes + remedy_bytes) : NULL;
    if (!copy)
        return NULL;
    *copy = (struct shared_gap){.gap = *gap};
    copy->gap.reason = memcpy(copy->texts, gap->reason, reason_bytes);
    copy->gap.remedy = memcpy(copy->texts + reason_bytes, remedy, remedy_bytes);
    return held[held_count++] = copy;
}

const struct coverage_gap *shared_gap_hold(const struct coverage_gap *gap)
{
    pthread_mutex_lock(&mutex);
    struct shared_gap *copy = find_or_add(gap);
    if (copy)
        copy->references++;
    pthread_mutex_unlock(&mutex);
    return copy ? &copy->gap : &coverage_no_room;
}

void shared_gap_release(const struct coverage_gap *copy)
{
    pthread_mutex_lock(&mutex);
    for (size_t i = 0; i < held_count; i++) {
        if (&held[i]->gap == copy && --held[i]->references == 0) {
            free(held[i]);
            held[i] = held[--held_count];
            break;
        }
    }
    pthread_mutex_unlock(&mutex);
}
