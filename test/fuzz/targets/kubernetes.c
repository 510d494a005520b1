/* The names of containers' logs, label selectors, pods, and the API server's replies. */
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

#include "base/text.h"
#include "fuzz.h"
#include "process/kube/container_logs.h"
#include "process/kube/label_selector.h"
#include "process/kube/pod.h"
#include "process/kube/reply_reader.h"

/* A link's name and, on a second line, where it leads. */
static bool run_container_log(const uint8_t *bytes, size_t size)
{
    char *target = fuzz_text(bytes, size), *name = strsep(&target, "\n");
    char *path = text_format("%s/%s", fuzz_folder(), name), whole[NAME_MAX + 1];
    bool found = false;
    if (!strchr(name, '/') && symlink(target ?: "log", path) == 0) {
        struct container_logs logs;
        container_logs_init(&logs, fuzz_folder());
        require(container_logs_refresh(&logs));
        found = logs.names.count;
        if (found) {
            const struct container_names *names = hash_table_at(&logs.names, 0);
            snprintf(whole, sizeof(whole), "%s_%s_%s-%.*s.log", names->pod, names->kube_namespace, names->container,
                     CONTAINER_ID_LENGTH, names->id);
            require(strcmp(whole, name) == 0 && pod_workload_length(names->pod) <= strlen(names->pod));
            require(strstr(target ?: "", names->pod_uid));
        }
        container_logs_clear(&logs);
        require(unlink(path) == 0);
    }
    free(path);
    free(name);
    return found;
}

FUZZ_TARGET(container_log, run_container_log,
            .texts = TEXTS("shop-7d9c8b5f6d-x2x4z_default_web-"
                           "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef.log\n"
                           "/var/log/pods/default_shop_01234567-89ab-cdef-0123-456789abcdef/web/0.log"));

static bool run_label_selector(const uint8_t *bytes, size_t size)
{
    char *selector = fuzz_text(bytes, size);
    label_list labels = {0};
    struct error error = {0};
    bool is_valid = fuzz_succeeded(label_selector_match(selector, &labels, &error) >= 0, &error);
    require(label_list_add(&labels, "app", "shop") && label_list_add(&labels, "env", "b"));
    require(is_valid == (label_selector_match(selector, &labels, &error) >= 0));
    label_list_clear(&labels);
    free(selector);
    return is_valid;
}

FUZZ_TARGET(label_selector, run_label_selector,
            .texts = TEXTS("app=shop,tier!=cache,env in (a, b),!canary", "app == shop, env notin (c), app"));

static bool run_pod(const uint8_t *bytes, size_t size)
{
    json_t *object = json_loadb((const char *)bytes, size, 0, NULL);
    struct pod pod;
    bool found = pod_read(&pod, object);
    json_decref(object);
    if (!found)
        return false;
    fuzz_require_clean(pod.uid);
    fuzz_require_clean(pod.name);
    fuzz_require_clean(pod.kube_namespace);
    fuzz_require_clean(pod.workload ?: "");
    for (size_t i = 0; i < pod.labels.count; i++)
        fuzz_require_clean(pod.labels.items[i].value);
    require(pod_workload_length(pod.name) <= strlen(pod.name));
    pod_clear(&pod);
    return true;
}

#define POD(kind, owner)                                                                                              \
    "{\"metadata\":{\"uid\":\"1\",\"name\":\"" owner "-x2x4z\",\"namespace\":\"default\",\"annotations\":{\"quartet/" \
    "profile\":\"false\"},\"labels\":{\"pod-template-hash\":\"7d9c8b5f6d\"},\"ownerReferences\":[{\"controller\":"    \
    "true,\"kind\":\"" kind "\",\"name\":\"" owner "\"}]},\"status\":{\"containerStatuses\":[{\"name\":\"web\","      \
    "\"containerID\":\"containerd://0123\"}]}}"

FUZZ_TARGET(pod, run_pod, .texts = TEXTS(POD("ReplicaSet", "shop-7d9c8b5f6d"), POD("Job", "backup-28374650")));

struct documents {
    size_t count;
    json_t *last;
};

static void take_document(void *context, const json_t *document)
{
    struct documents *documents = context;
    json_decref(documents->last);
    *documents = (struct documents){documents->count + 1, json_deep_copy(document)};
}

/* In two parts, as from a connection. */
static struct documents read_reply(const uint8_t *bytes, size_t size, bool is_list)
{
    struct documents documents = {0};
    struct reply_reader reader = {.is_list = is_list, .take = take_document, .context = &documents};
    reply_reader_feed(&reader, (const char *)bytes, size / 2);
    reply_reader_feed(&reader, (const char *)bytes + size / 2, size - size / 2);
    json_decref(reply_reader_finish(&reader));
    return documents;
}

static bool run_api_reply(const uint8_t *bytes, size_t size)
{
    size = MIN(size, 16 * KIB); /* below the reader's limits */
    struct documents events = read_reply(bytes, size, false), items = read_reply(bytes, size, true);
    /* Jansson, given all of it at once, is the judge. */
    json_t *whole = json_loadb((const char *)bytes, size, 0, NULL), *list = json_object_get(whole, "items");
    bool is_all_kept = !memmem(bytes, size, "spec", 4) && !memmem(bytes, size, "managed", 7);
    require(!whole || (events.count == 1 && (!is_all_kept || json_equal(events.last, whole))));
    size_t objects = 0;
    for (size_t i = 0; i < json_array_size(list); i++)
        objects += json_is_object(json_array_get(list, i));
    require(items.count >= objects);
    json_decref(whole);
    json_decref(events.last);
    json_decref(items.last);
    return events.count;
}

FUZZ_TARGET(api_reply, run_api_reply,
            .texts = TEXTS("{\"metadata\":{\"continue\":\"a\"},\"items\":[{\"a\":\"]\\\\\"}, {\"b\":[1,\"\\\"{\"]}]}",
                           "{\"object\":{\"spec\":{\"a\":[]},\"managedFields\":[{}]}}\n{\"a\":\"\\u0000\"}"));
