#include "serve/services.h"

#include "serve/control.h"
#include "serve/listener.h"

struct services {
    struct control *control;
    struct listener *listener;
};

struct services *services_new(struct profiler *profiler, struct log *log, struct error *error)
{
    const struct options *options = profiler_options(profiler);
    struct services *services = calloc(1, sizeof(*services));
    if (!services) {
        error_no_memory(error);
        return NULL;
    }
    if (options->listen_token_file && !options->listen) {
        error_set(error, "--listen-token-file guards the profiles of --listen, but there is no --listen");
        goto failed;
    }
    if ((options->control || options->user == FOR_AGENT) &&
        !(services->control = control_new(options->control, profiler, log, error)))
        goto failed;
    if (options->listen && !(services->listener = listener_new(options->listen, profiler, log, error)))
        goto failed;
    return services;

failed:
    services_free(services);
    return NULL;
}

int services_start(struct services *services, struct error *error)
{
    if (services->listener && listener_start(services->listener, error))
        return -1;
    if (services->control && control_start(services->control, error))
        return -1;
    return 0;
}

void services_free(struct services *services)
{
    if (!services)
        return;
    control_free(services->control);
    listener_free(services->listener);
    free(services);
}
