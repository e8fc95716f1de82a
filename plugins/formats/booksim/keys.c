/* All keys of BookSim2, their defaults, and how desim treats each. */
#include "config.h"

#include <glib.h>
#include <string.h>

enum key_role {
    MODELED,
    FIXED,       /* modeled only at its default */
    SPECULATION, /* as FIXED, but without effect unless `speculative` is set */
    OUTPUT,      /* it requests output that desim does not write */
    WATCH,       /* as OUTPUT, but without effect unless watch_out is set */
    /* The keys that desim ignores. None changes anything in BookSim2. */
    INERT,  /* its name suggests an effect, so it gets a warning */
    UNUSED, /* it belongs to a feature that the keys above disable */
};

/* By role: space-separated entries, each "key=default" or "key". */
static const char *const keys_by_role[] = {
    [MODELED] = "topology=torus k=8 n=2 use_noc_latency=1 network_file= routing_function=none "
                "num_vcs=16 vc_buf_size=8 vc_allocator=islip sw_allocator=islip routing_delay=1 "
                "st_prepare_delay=0 st_final_delay=1 credit_delay=0 speculative=0 "
                "wait_for_tail_credit=0 traffic=uniform xr=1 perm_seed=0 packet_size=1 "
                "injection_rate=0.1 injection_rate_uses_flits=0 sim_type=latency warmup_periods=3 "
                "sample_period=1000 max_samples=10 latency_thres=500 warmup_thres=0.05 "
                "acc_warmup_thres=0.05 stopping_thres=0.05 acc_stopping_thres=0.05 seed=0",
    [FIXED] = "router=iq vc_alloc_delay=1 sw_alloc_delay=1 subnets=1 classes=1 "
              "link_failures=0 input_speedup=1 output_speedup=1 internal_speedup=1 "
              "output_buffer_size=-1 noq=0 buf_size=-1 buffer_policy=private vc_busy_when_full=0 "
              "vc_prioritize_empty=0 vc_shuffle_requests=0 hold_switch_for_packet=0 "
              "injection_process=bernoulli priority=none use_read_write=0 "
              "measure_stats=1 sim_count=1 include_queuing=1",
    [SPECULATION] = "spec_check_elig=1 spec_check_cred=1 spec_sw_allocator=prio",
    [OUTPUT] = "print_activity=0 print_csv_results=0 viewer_trace=0 pair_stats=0 sim_power=0 "
               "stats_out "
               "injected_flits_out received_flits_out stored_flits_out sent_flits_out "
               "outstanding_credits_out ejected_flits_out active_packets_out used_credits_out "
               "free_credits_out max_credits_out",
    [WATCH] = "watch_file watch_flits watch_packets",
    [INERT] = "alloc_iters=1 arb_type=round_robin output_delay=0 c=1 vct=0",
    [UNUSED] = "channel_file x y yr fail_seed in_ports out_ports spec_mask_by_reqs private_bufs "
               "private_buf_size private_buf_start_vc private_buf_end_vc max_held_slots "
               "feedback_aging_scale feedback_offset vc_priority_donation class_priority "
               "packet_size_rate burst_alpha burst_beta burst_r1 batch_size batch_count "
               "max_outstanding_requests write_fraction read_request_begin_vc read_request_end_vc "
               "write_request_begin_vc write_request_end_vc read_reply_begin_vc read_reply_end_vc "
               "write_reply_begin_vc write_reply_end_vc read_request_subnet read_reply_subnet "
               "write_request_subnet write_reply_subnet read_request_size write_request_size "
               "read_reply_size write_reply_size deadlock_warn_timeout power_output_file tech_file "
               "channel_width channel_sweep sent_packets_out watch_out watch_transactions",
};

struct key {
    const char *default_value;
    enum key_role role;
};

struct key_table {
    ds_texts names;
    DS_ARRAY(struct key) keys;
};

static struct key_table build_key_table(ds_context *ctx)
{
    struct key_table table = {};

    for (enum key_role role = MODELED; role <= UNUSED; role++) {
        size_t size = strlen(keys_by_role[role]) + 1;
        char *remaining_text = memcpy(ds_alloc(ctx, size, 1), keys_by_role[role], size);

        while (remaining_text) {
            char *default_value = strsep(&remaining_text, " ");

            *DS_PUSH(ctx, &table.names) = strsep(&default_value, "=");
            *DS_PUSH(ctx, &table.keys) = (struct key){default_value ? default_value : "", role};
        }
    }
    return table;
}

/* Compares as text without case, and as numbers. */
static bool is_equal_value(const char *text, const char *other)
{
    ds_error ignored = {};
    double number = 0, other_number = 0;

    return g_ascii_strcasecmp(text, other) == 0 ||
           (ds_parse_real(text, &number, &ignored) &&
            ds_parse_real(other, &other_number, &ignored) && number == other_number);
}

static bool check_key(ds_context *ctx, const struct key_table *table, const ds_value *config,
                      const char *name)
{
    const ds_value *value = ds_get(config, name), *speculative = ds_get(config, "speculative");
    size_t index = 0;

    while (index < table->names.count && strcmp(table->names.items[index], name) != 0) {
        index++;
    }
    if (index == table->names.count) {
        ds_hint hint = ds_did_you_mean(name, table->names.items, table->names.count);

        return ds_value_refuse(value, ds_error_of(ctx), "BookSim2 has no key '%s'%s", name,
                               hint.text);
    }
    struct key key = table->keys.items[index];
    if (is_equal_value(ds_as_text(value), key.default_value)) {
        return true;
    }
    if (key.role == FIXED ||
        (key.role == SPECULATION && speculative && !is_equal_value(ds_as_text(speculative), "0"))) {
        return ds_value_refuse(value, ds_error_of(ctx), "%s = %s is not modelled; only %s = %s is",
                               name, ds_as_text(value), name, key.default_value);
    }
    if (key.role == OUTPUT || (key.role == WATCH && ds_get(config, "watch_out"))) {
        return ds_value_refuse(value, ds_error_of(ctx),
                               "%s has no effect: desim does not write that output; remove it, and "
                               "use --format, -o or --trace",
                               name);
    }
    if (key.role == INERT) {
        ds_note(ctx, "%s changes nothing, here or in BookSim2%s", name,
                strcmp(name, "alloc_iters") == 0
                    ? "; for more iterations, write sw_allocator = islip(2)"
                    : "");
    }
    return true;
}

bool complete_booksim_config(ds_context *ctx, ds_value *config, const char *path)
{
    struct key_table table = build_key_table(ctx);

    for (size_t i = 0; i < ds_length(config); i++) {
        if (!check_key(ctx, &table, config, ds_key(config, i))) {
            return false;
        }
    }
    for (size_t i = 0; i < table.names.count; i++) {
        const char *name = table.names.items[i];

        if (table.keys.items[i].role == MODELED && !ds_get(config, name)) {
            ds_value *value = ds_new_text("%s", table.keys.items[i].default_value);

            ds_value_locate(ds_put(config, name, value), path, 0);
        }
    }
    return true;
}
