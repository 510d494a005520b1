/* What Quartet keeps of a pod. */
#pragma once

#include <jansson.h>

#include "model/placement.h"

#define POD_OPT_OUT_ANNOTATION "quartet/profile" /* with the value "false" */
#define POD_INJECT_ANNOTATION "quartet/inject"

/* Owns its texts. */
struct pod {
    char *uid;
    char *static_uid; /* what the kubelet calls the static pod that this one mirrors, or NULL */
    char *name;
    char *kube_namespace;
    char *workload; /* what owns it, or NULL */
    char *workload_kind;
    label_list labels;
    label_list containers; /* the name for each id */
    bool opts_out;
    enum injection_wish injection_wish;
};

/* From the API server's object. False if it is not a pod, or memory is short; the pod is then empty. */
bool pod_read(struct pod *pod, const json_t *object);
void pod_clear(struct pod *pod);

/* How much of a pod's name is its workload's, going by the suffixes that the controllers add. */
size_t pod_workload_length(const char *pod_name);
