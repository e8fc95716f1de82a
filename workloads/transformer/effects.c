/* Reports the parameters that have no effect. A software option that a configuration does not
 * exercise, such as dp_overlap with dp 1, is like unused hardware, and is not reported. */
#include "transformer.h"
#include <string.h>

static void report_software_effects(const struct transformer *workload)
{
    const struct software_overheads *software = &workload->costs.software;

    ds_report_effect(workload->ctx, "network_hop", software->node_ranks > 0,
                     "node_ranks is 0, so no step leaves a node");
    ds_report_effect(workload->ctx, "node_ranks",
                     software->node_hop > 0 || software->network_hop > 0,
                     "it chooses between node_hop and network_hop, which are both 0");
    ds_report_effect(workload->ctx, "rendezvous", software->eager_efficiency < 1,
                     "eager_efficiency is 1, so the low-latency protocol is always chosen");
    ds_report_effect(workload->ctx, "eager_efficiency", software->rendezvous > 0,
                     "rendezvous is 0, so the full-bandwidth protocol is always chosen");
}

static bool is_key_varied(const struct search *search, const char *key)
{
    for (size_t i = 0; i < search->vary.count; i++) {
        if (strcmp(search->vary.items[i], key) == 0) {
            return true;
        }
    }
    return false;
}

static void report_search_effects(const struct transformer *workload)
{
    const struct search *search = &workload->search;

    ds_report_effect(workload->ctx, "vary top", search->search_gpus > 0,
                     "without search_gpus there is no search");
    for (const ds_field *field = training_config_fields; search->search_gpus && field->name;
         field++) {
        ds_report_effect(workload->ctx, field->name, !is_key_varied(search, field->name),
                         "the search varies it; remove it from `vary` to fix its value");
    }
    for (size_t i = 0; search->search_gpus && i < workload->observers.count; i++) {
        ds_report_effect(workload->observers.items[i].ctx, nullptr, false,
                         "a search publishes no activity; run one of its configurations");
    }
}

void report_parameter_effects(const struct transformer *workload)
{
    for (const ds_field *field = transformer_model_fields; field->name; field++) {
        const char *reason = explain_unused_model_key(&workload->job.model, field->name);

        if (reason) {
            ds_report_effect(workload->ctx, field->name, false, "%s", reason);
        }
    }
    report_software_effects(workload);
    report_search_effects(workload);
    ds_report_effect(workload->ctx, "detail max_program_passes", workload->ranks != RANKS_STAGES,
                     "with 'ranks: stages' there is no task graph");
}
