#include "serve/services.h"

#include "serve/control.h"

struct services {
    struct control *control;
};

struct services *services_new(struct profiler *profiler, struct log *log, struct error *error)
{
    const struct options *options = profiler_options(profiler);
    struct services *services = calloc(1, sizeof(*services));
    if (!services) {
        error_no_memory(error);
        return NULL;
    }
    if ((options->control || options->user == FOR_AGENT) &&
        !(services->control = control_new(options->control, profiler, log, error)))
        goto failed;
    return services;

failed:
    services_free(services);
    return NULL;
}

int services_start(struct services *services, struct error *error)
{
    if (services->control && control_start(services->control, error))
        return -1;
    return 0;
}

void services_free(struct services *services)
{
    if (!services)
        return;
    control_free(services->control);
    free(services);
}
