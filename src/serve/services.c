#include "serve/services.h"

struct services {
    struct profiler *profiler;
};

struct services *services_new(struct profiler *profiler, struct log *log UNUSED, struct error *error)
{
    struct services *services = calloc(1, sizeof(*services));
    if (!services) {
        error_no_memory(error);
        return NULL;
    }
    services->profiler = profiler;
    return services;
}

int services_start(struct services *services UNUSED, struct error *error UNUSED)
{
    return 0;
}

void services_free(struct services *services)
{
    free(services);
}
