/* What one program says of itself in OpenTelemetry's terms. The program and all its identities share it, so what is
 * learnt late in a window names the whole window. Thread-safe; all but `new` accept NULL. */
#pragma once

#include "model/process_identity.h"
#include "process/access.h"
#include "process/resource_attributes.h"

struct resource;

/* NULL without memory. */
struct resource *resource_new(uint32_t pid, struct process_access *access);
struct resource *resource_hold(struct resource *resource);
void resource_release(struct resource *resource);
/* Gives the identity a reference. */
void resource_share(struct resource *resource, struct process_identity *identity);
struct resource *resource_of(const struct process_identity *identity);

/* A fork has its parent's. After an exec that is only a guess, for a program that ends before it is read. */
void resource_inherit(struct resource *resource, struct resource *origin, bool is_fork);

/* These two read its environment, once, and may wait as process_access_read does. The first is for each sample that
 * shows it running, and the second for a batch, so that thousands of sleepers hold up no collector. */
void resource_note_sample(struct resource *resource);
void resource_read_environment(struct resource *resource);

/* Whether resource_read_published is due. It then plans the next time. */
bool resource_take_turn(struct resource *resource, uint64_t now_ns);
/* It is likely to publish a context about now. */
void resource_expect_published(struct resource *resource);
/* Both may wait as long as /proc/PID/maps does. The second is for a caller that has just gone through those, and
 * found the context's mapping at `address`, or none at 0. */
void resource_read_published(struct resource *resource);
void resource_read_published_at(struct resource *resource, uint64_t address);

/* New references, or NULL. What it has published goes before its environment. */
struct resource_attributes *resource_published(struct resource *resource);
struct resource_attributes *resource_environment(struct resource *resource);
