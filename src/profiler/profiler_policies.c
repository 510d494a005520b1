/* What decides how much of each process is recorded, in the order in which each is asked. */
#include "process/kube/pod_watch.h"
#include "profiler/profiler_state.h"

static int start_pod_watch(struct profiler *profiler, struct error *error)
{
    const struct options *options = profiler->config.options;
    if (!options->kube_watch)
        return options->pod_label_keys.count
                   ? error_set(error, "--pod-label needs --kube-watch, since only the API server knows pods' labels")
                   : 0;
    if (!options->kube_node)
        return error_set(error, "--kube-watch needs this node's name in --kube-node or QUARTET_KUBE_NODE");
    profiler->pods = pod_watch_new(
        &(struct pod_watch_config){profiler->config.log, profiler->config.clock, options->kube_api, options->kube_node,
                                   options->kube_token_file, options->kube_ca_file, options->kube_timeout_ns},
        error);
    return profiler->pods ? selection_follow_pods(profiler->selection, profiler->pods, error) : -1;
}

static int start_claims(struct profiler *profiler, struct error *error)
{
    const struct options *options = profiler->config.options;
    profiler->claims = claims_new(options->exclusive, profiler->config.log, error);
    if (!profiler->claims)
        return -1;
    if (options->all && options->user != FOR_RECORD && claims_take_node(profiler->claims, error))
        return -1;
    if (options->all && !options->exclusive)
        claims_hold_everything(profiler->claims);
    else
        policy_chain_add(&profiler->policies, claims_policy(profiler->claims));
    return 0;
}

static enum process_detail decide_by_memory(void *guard, const struct process_identity *identity UNUSED)
{
    memory_guard_review(guard, clock_monotonic_ns());
    return memory_guard_is_shedding(guard) ? DETAIL_TOTALS : DETAIL_STACKS;
}

int profiler_start_policies(struct profiler *profiler, struct error *error)
{
    const struct options *options = profiler->config.options;
    if (!(profiler->selection = selection_new(options, profiler->config.launched_pid, error)))
        return -1;
    policy_chain_add(&profiler->policies, selection_policy(profiler->selection));
    if (profiler_choose_injection(profiler, error) || start_claims(profiler, error) || start_pod_watch(profiler, error))
        return -1;
    if (options->top_processes || options->top_groups) {
        if (!(profiler->busiest = busiest_new(options->top_processes, options->top_groups)))
            return error_no_memory(error);
        policy_chain_add(&profiler->policies, busiest_policy(profiler->busiest));
    }
    if (options->user != FOR_LIBRARY) {
        profiler->memory_guard = &profiler->own_memory_guard;
        memory_guard_init(profiler->memory_guard, options->max_memory_bytes, profiler->config.log, &profiler->counters);
        policy_chain_add(&profiler->policies,
                         (struct process_policy){.decide = decide_by_memory, .context = profiler->memory_guard});
    }
    return 0;
}

void profiler_free_policies(struct profiler *profiler)
{
    busiest_free(profiler->busiest);
    pod_watch_free(profiler->pods);
    claims_free(profiler->claims);
    selection_free(profiler->injection_selection);
    selection_free(profiler->selection);
}
