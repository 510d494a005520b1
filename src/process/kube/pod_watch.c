#include "process/kube/pod_watch.h"

#include <string.h>

#include "base/file.h"
#include "base/random.h"
#include "base/thread.h"
#include "process/kube/api_client.h"

#define MAX_PODS 4096
#define FIRST_LIST_NS (2 * NS_PER_S)
#define SHORTEST_PAUSE_NS (250 * NS_PER_MS)
#define LONGEST_PAUSE_NS (10 * NS_PER_S)

typedef ARRAY_OF(struct pod) pod_list;

struct pod_watch {
    struct pod_watch_config config;
    struct api_client *api;
    int stop_fd;
    int tried_fd; /* readable once the first list has come or failed */
    pthread_t thread;
    bool started;

    pthread_mutex_t mutex;
    pod_list pods;
    uint64_t generation;
    uint64_t current_until_ns;

    /* The thread's own. */
    char version[API_VERSION_BYTES]; /* to watch from; "" when a list is due */
};

static void clear_pods(pod_list *pods)
{
    for (size_t i = 0; i < pods->count; i++)
        pod_clear(&pods->items[i]);
    array_clear(pods);
}

static void add_pod(void *list, const json_t *object)
{
    pod_list *pods = list;
    struct pod pod;
    if (pods->count < MAX_PODS && pod_read(&pod, object) && !array_push(pods, pod))
        pod_clear(&pod);
}

static void copy_metadata(char *text, size_t text_bytes, const json_t *object, const char *key)
{
    const char *value = json_string_value(json_object_get(json_object_get(object, "metadata"), key));
    snprintf(text, text_bytes, "%s", value ? value : "");
}

/* Called with the mutex. */
static void note_word(struct pod_watch *watch)
{
    watch->current_until_ns = watch->config.clock->now_ns(watch->config.clock) + watch->config.timeout_ns;
}

static int list_pods(struct pod_watch *watch, struct error *error)
{
    pod_list listed = {0};
    int status = api_client_list_pods(watch->api, watch->version, add_pod, &listed, error);
    if (status == 0) {
        pthread_mutex_lock(&watch->mutex);
        pod_list old = watch->pods;
        watch->pods = listed;
        listed = old;
        note_word(watch);
        watch->generation++;
        pthread_mutex_unlock(&watch->mutex);
    }
    clear_pods(&listed);
    return status;
}

static void on_event(void *context, const json_t *event)
{
    struct pod_watch *watch = context;
    const char *type = json_string_value(json_object_get(event, "type"));
    const json_t *object = json_object_get(event, "object");
    /* An error, as when the version has expired, has none. */
    copy_metadata(watch->version, sizeof(watch->version), object, "resourceVersion");
    char uid[128];
    copy_metadata(uid, sizeof(uid), object, "uid");
    if (!type || !uid[0])
        return;
    pthread_mutex_lock(&watch->mutex);
    for (size_t i = watch->pods.count; i--;) {
        if (strcmp(watch->pods.items[i].uid, uid) == 0) {
            pod_clear(&watch->pods.items[i]);
            watch->pods.items[i] = watch->pods.items[--watch->pods.count];
        }
    }
    if (strcmp(type, "DELETED") != 0)
        add_pod(&watch->pods, object);
    watch->generation++;
    pthread_mutex_unlock(&watch->mutex);
}

static int watch_pods(struct pod_watch *watch, struct error *error)
{
    int status = api_client_watch_pods(watch->api, watch->version, on_event, watch, error);
    /* A server that has started afresh may never reach the old version again. */
    if (status < 0)
        watch->version[0] = '\0';
    pthread_mutex_lock(&watch->mutex);
    if (watch->version[0])
        note_word(watch);
    pthread_mutex_unlock(&watch->mutex);
    return status;
}

/* So that the nodes of a cluster do not all come back to a restarted server at one instant. */
static uint64_t spread(uint64_t pause_ns)
{
    return pause_ns - random_bits() % (pause_ns / 2 + 1);
}

static void *run(void *argument)
{
    struct pod_watch *watch = argument;
    struct clock *clock = watch->config.clock;
    struct pollfd stop = {watch->stop_fd, POLLIN, 0};
    for (uint64_t pause_ns = 0; clock->wait(clock, &stop, 1, clock->now_ns(clock) + spread(pause_ns)) == 0;) {
        struct error error;
        uint64_t start_ns = clock->now_ns(clock);
        int status = watch->version[0] ? 0 : list_pods(watch, &error);
        wakeup_signal(watch->tried_fd);
        if (status == 0)
            status = watch_pods(watch, &error);
        if (status < 0 && error.code != ECANCELED)
            log_warning(watch->config.log, "cannot watch this node's pods, so %s recorded: %s",
                        pod_watch_is_current(watch) ? "soon none will be" : "none is", error.text);
        bool lasted = clock->now_ns(clock) - start_ns > NS_PER_S / 2 + (status == 0 ? 0 : pause_ns);
        pause_ns = lasted ? SHORTEST_PAUSE_NS : MIN(MAX(2 * pause_ns, SHORTEST_PAUSE_NS), LONGEST_PAUSE_NS);
    }
    return NULL;
}

struct pod_watch *pod_watch_new(const struct pod_watch_config *config, struct error *error)
{
    struct pod_watch *watch = malloc(sizeof(*watch));
    if (!watch) {
        error_no_memory(error);
        return NULL;
    }
    struct api_client_config api = {config->log,        config->server,  config->node,
                                    config->token_file, config->ca_file, config->timeout_ns};
    *watch = (struct pod_watch){.config = *config, .stop_fd = -1, .tried_fd = -1, .mutex = PTHREAD_MUTEX_INITIALIZER};
    watch->started = (watch->stop_fd = wakeup_new(error)) >= 0 && (watch->tried_fd = wakeup_new(error)) >= 0 &&
                     (watch->api = api_client_new(&api, watch->stop_fd, error)) &&
                     thread_start(&watch->thread, "quartet-pods", run, watch, error) == 0;
    if (!watch->started) {
        pod_watch_free(watch);
        return NULL;
    }
    config->clock->wait(config->clock, &(struct pollfd){watch->tried_fd, POLLIN, 0}, 1,
                        config->clock->now_ns(config->clock) + FIRST_LIST_NS);
    return watch;
}

void pod_watch_free(struct pod_watch *watch)
{
    if (!watch)
        return;
    if (watch->started) {
        wakeup_signal(watch->stop_fd);
        pthread_join(watch->thread, NULL);
    }
    api_client_free(watch->api);
    file_close(&watch->tried_fd);
    file_close(&watch->stop_fd);
    clear_pods(&watch->pods);
    pthread_mutex_destroy(&watch->mutex);
    free(watch);
}

bool pod_watch_is_current(struct pod_watch *watch)
{
    pthread_mutex_lock(&watch->mutex);
    bool is_current = watch->config.clock->now_ns(watch->config.clock) < watch->current_until_ns;
    pthread_mutex_unlock(&watch->mutex);
    return is_current;
}

uint64_t pod_watch_generation(struct pod_watch *watch)
{
    pthread_mutex_lock(&watch->mutex);
    uint64_t generation = watch->generation;
    pthread_mutex_unlock(&watch->mutex);
    return generation;
}

/* A name may have passed to a new pod while the old one's containers still run. */
static bool is_sought(const struct pod *pod, const struct pod_clues *clues)
{
    if (clues->uid[0])
        return strcmp(pod->uid, clues->uid) == 0 || (pod->static_uid && strcmp(pod->static_uid, clues->uid) == 0);
    return clues->name && clues->kube_namespace && strcmp(pod->name, clues->name) == 0 &&
           strcmp(pod->kube_namespace, clues->kube_namespace) == 0;
}

void pod_watch_find(struct pod_watch *watch, const struct pod_clues *clues,
                    void (*use)(void *context, const struct pod *pod), void *context)
{
    pthread_mutex_lock(&watch->mutex);
    const struct pod *found = NULL;
    for (size_t i = 0; i < watch->pods.count; i++) {
        const struct pod *pod = &watch->pods.items[i];
        if (labels_find(pod->containers.items, pod->containers.count, clues->container_id) ||
            (!found && is_sought(pod, clues)))
            found = pod;
    }
    if (found)
        use(context, found);
    pthread_mutex_unlock(&watch->mutex);
}
