#include "deliver/otlp/plan.h"

#include "deliver/otlp/request.h"

struct otlp_plan {
    struct request_plan base;
    struct otlp_observations observations;
};

static uint32_t next_series(const struct request_plan *base, uint32_t item)
{
    return otlp_observations_next_resource(&CONTAINER_OF(base, struct otlp_plan, base)->observations, item);
}

static int pack(struct request_plan *base, struct item_range range, size_t max_plain_bytes, struct payload *payload,
                struct error *error)
{
    struct otlp_observations *observations = &CONTAINER_OF(base, struct otlp_plan, base)->observations;
    *payload = (struct payload){.batch = observations->batch, .range = range};
    int result = otlp_request_pack(observations, &payload->range, max_plain_bytes, &payload->message, error);
    payload->plain_bytes = payload->message.size;
    return result;
}

static void free_plan(struct request_plan *base)
{
    struct otlp_plan *plan = CONTAINER_OF(base, struct otlp_plan, base);
    otlp_observations_clear(&plan->observations);
    free(plan);
}

struct request_plan *otlp_plan_new(const struct batch *batch, struct error *error)
{
    struct otlp_plan *plan = malloc(sizeof(*plan));
    if (!plan) {
        error_no_memory(error);
        return NULL;
    }
    plan->base = (struct request_plan){.next_series = next_series, .pack = pack, .free = free_plan};
    if (otlp_observations_read(&plan->observations, batch, error) < 0) {
        free_plan(&plan->base);
        return NULL;
    }
    plan->base.item_count = plan->observations.count;
    return &plan->base;
}
