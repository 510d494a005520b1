/* The names of containers' logs, label selectors, and pods. */
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

#include "base/text.h"
#include "fuzz.h"
#include "process/kube/container_logs.h"
#include "process/kube/label_selector.h"
#include "process/kube/pod.h"

static bool run_container_log(const uint8_t *bytes, size_t size)
{
    char *name = fuzz_text(bytes, size), *path = text_format("%s/%s", fuzz_folder(), name), whole[NAME_MAX + 1];
    bool found = false;
    if (!strchr(name, '/') && symlink("log", path) == 0) {
        struct container_logs logs;
        container_logs_init(&logs, fuzz_folder());
        require(container_logs_refresh(&logs));
        found = logs.names.count;
        if (found) {
            const struct container_names *names = hash_table_at(&logs.names, 0);
            snprintf(whole, sizeof(whole), "%s_%s_%s-%.*s.log", names->pod, names->kube_namespace, names->container,
                     CONTAINER_ID_LENGTH, names->id);
            require(strcmp(whole, name) == 0 && pod_workload_length(names->pod) <= strlen(names->pod));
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
                           "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef.log"));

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
