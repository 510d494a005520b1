#include "process/kube/pod.h"

#include <stdint.h>
#include <string.h>

#include "base/macros.h"
#include "base/text.h"

#define MAX_LABELS 128
#define MAX_GENERATED_NAME 63
#define RANDOM_SUFFIX 5
#define DIGITS "0123456789"
/* Generated names avoid vowels, and the digits that look like them. */
#define GENERATED "bcdfghjklmnpqrstvwxz2456789"

/* The length without a last part of such characters, if there is one of a fitting size. */
static size_t without_suffix(const char *name, size_t length, const char *characters, size_t least, size_t most)
{
    const char *dash = memrchr(name, '-', length);
    size_t suffix = dash ? length - (size_t)(dash + 1 - name) : 0;
    return dash && dash != name && suffix >= least && suffix <= most && strspn(dash + 1, characters) >= suffix
               ? length - suffix - 1
               : length;
}

size_t pod_workload_length(const char *pod_name)
{
    size_t length = strlen(pod_name);
    size_t owner = without_suffix(pod_name, length, GENERATED, RANDOM_SUFFIX, RANDOM_SUFFIX);
    /* The server cuts a long name short to make room for the suffix, so the dash and some of the hash are gone. */
    size_t cut = MAX_GENERATED_NAME - RANDOM_SUFFIX;
    if (length == MAX_GENERATED_NAME && owner == length && strspn(pod_name + cut, GENERATED) == RANDOM_SUFFIX) {
        size_t without_hash = without_suffix(pod_name, cut, GENERATED, 1, 10);
        return without_hash < cut ? without_hash : without_suffix(pod_name, cut, DIGITS, 1, 10);
    }
    if (owner == length)
        return without_suffix(pod_name, length, DIGITS, 1, 4);
    size_t deployment = without_suffix(pod_name, owner, GENERATED, 7, 10);
    return deployment < owner ? deployment : without_suffix(pod_name, owner, DIGITS, 8, 10);
}

static const char *text_at(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key));
}

static char *copy_text(const char *text, size_t length)
{
    return text ? text_clean_copy(text, length) : NULL;
}

/* Deployments and CronJobs own their pods through an object that is named after them. */
static void read_owner(struct pod *pod, const json_t *metadata)
{
    size_t index;
    const json_t *owner;
    json_array_foreach(json_object_get(metadata, "ownerReferences"), index, owner)
    {
        const char *kind = text_at(owner, "kind"), *name = text_at(owner, "name");
        if (!json_is_true(json_object_get(owner, "controller")) || !kind || !name || strcmp(kind, "Node") == 0)
            continue;
        const char *hash = text_at(json_object_get(metadata, "labels"), "pod-template-hash");
        size_t length = strlen(name);
        if (strcmp(kind, "ReplicaSet") == 0 && hash && length > strlen(hash) + 1 && text_ends_with(name, hash)) {
            kind = "Deployment";
            length -= strlen(hash) + 1;
        } else if (strcmp(kind, "Job") == 0 && without_suffix(name, length, DIGITS, 8, 10) < length) {
            kind = "CronJob";
            length = without_suffix(name, length, DIGITS, 8, 10);
        }
        pod->workload = copy_text(name, length);
        pod->workload_kind = copy_text(kind, SIZE_MAX);
        return;
    }
}

static bool read_containers(struct pod *pod, const json_t *status)
{
    static const char *const lists[] = {"containerStatuses", "initContainerStatuses", "ephemeralContainerStatuses"};
    bool read = true;
    for (size_t list = 0; list < ARRAY_LENGTH(lists); list++) {
        size_t index;
        const json_t *container;
        json_array_foreach(json_object_get(status, lists[list]), index, container)
        {
            const char *id = text_at(container, "containerID");
            read &= !id || pod->containers.count == MAX_LABELS ||
                    label_list_add(&pod->containers, text_base_name(id), text_at(container, "name"));
        }
    }
    return read;
}

bool pod_read(struct pod *pod, const json_t *object)
{
    const json_t *metadata = json_object_get(object, "metadata");
    const json_t *annotations = json_object_get(metadata, "annotations");
    const char *wish = text_at(annotations, POD_OPT_OUT_ANNOTATION);
    *pod = (struct pod){.uid = copy_text(text_at(metadata, "uid"), SIZE_MAX),
                        .static_uid = copy_text(text_at(annotations, "kubernetes.io/config.mirror"), SIZE_MAX),
                        .name = copy_text(text_at(metadata, "name"), SIZE_MAX),
                        .kube_namespace = copy_text(text_at(metadata, "namespace"), SIZE_MAX),
                        .opts_out = wish && strcasecmp(wish, "false") == 0};
    /* A word that is not understood is no consent. */
    const char *inject = text_at(annotations, POD_INJECT_ANNOTATION);
    if (inject)
        pod->injection_wish = strcasecmp(inject, "true") == 0 ? INJECTION_WANTED : INJECTION_UNWANTED;
    read_owner(pod, metadata);
    bool read = pod->uid && pod->name && pod->kube_namespace && read_containers(pod, json_object_get(object, "status"));
    const char *key;
    json_t *value;
    json_object_foreach(json_object_get(metadata, "labels"), key, value)
    {
        read &= pod->labels.count == MAX_LABELS || label_list_add(&pod->labels, key, json_string_value(value));
    }
    if (!read)
        pod_clear(pod);
    return read;
}

void pod_clear(struct pod *pod)
{
    free(pod->uid);
    free(pod->static_uid);
    free(pod->name);
    free(pod->kube_namespace);
    free(pod->workload);
    free(pod->workload_kind);
    label_list_clear(&pod->labels);
    label_list_clear(&pod->containers);
    *pod = (struct pod){0};
}
