/* Reads and validates tables of training runs and of collectives. */
#include "run_table.h"
#include "csv_fields.h"
#include <glib.h>
#include <math.h>

static const struct column run_columns[] = {
    {"id", .synonyms = "run_id"},
    {.title = "source"},
    {"hardware", .synonyms = "machine cluster system"},
    {"gpu", .synonyms = "gpu_type"},
    {"gpus", .synonyms = "num_gpus n_gpus gpu_count world_size"},
    {"layers", "num_layers", "n_layers n_layer num_hidden_layers"},
    {"hidden", "hidden_size", "hidden_dim d_model n_embd"},
    {"heads", "num_attention_heads", "num_heads n_heads n_head attention_heads"},
    {"kv_heads", "num_query_groups", "num_kv_heads n_kv_heads num_key_value_heads query_groups"},
    {"head_dim", "kv_channels", "head_size d_head"},
    {"ffn", "ffn_hidden_size", "ffn_hidden ffn_dim intermediate_size d_ff"},
    {"vocab", "vocab_size", "vocabulary"},
    {"seq", "seq_length", "seq_len sequence_length context_length"},
    {"gated_mlp", "swiglu", "gated_linear_unit"},
    {"position", .synonyms = "position_embedding_type"},
    {"tied_embeddings", "tie_word_embeddings", "tie_embeddings"},
    {"experts", "num_experts", "n_experts num_local_experts num_moe_experts"},
    {"topk", "moe_router_topk", "num_experts_per_tok experts_per_token"},
    {"moe_ffn_hidden_size", .synonyms = "moe_intermediate_size"},
    {"sliding_window", .synonyms = "window"},
    {"tp", .synonyms = "tensor_parallel tensor_parallelism tensor_model_parallel"},
    {"cp", .synonyms = "context_parallel context_parallelism"},
    {"dp", .synonyms = "data_parallel data_parallelism"},
    {"pp", .synonyms = "pipeline_parallel pipeline_parallelism pipeline_model_parallel"},
    {"vpp", .synonyms = "vp virtual_pipeline virtual_pipeline_parallel "
                        "virtual_pipeline_model_parallel"},
    {"ep", .synonyms = "expert_parallel expert_parallelism expert_model_parallel"},
    {"expert_tensor_parallel", .synonyms = "etp"},
    {"sp", .synonyms = "sequence_parallel sequence_parallelism"},
    {"micro_batch", .synonyms = "mbs"},
    {"global_batch", .synonyms = "gbs"},
    {"dtype", .synonyms = "precision"},
    {"recompute", .synonyms = "ac activation_checkpointing activation_checkpoint "
                              "gradient_checkpointing recomputation activation_recomputation "
                              "recompute_granularity"},
    {"tp_overlap", .synonyms = "tp_comm_overlap"},
    {"pp_overlap", .synonyms = "overlap_p2p_comm"},
    {"step_ms", .synonyms = "step_time_ms time_ms iteration_ms iteration_time_ms measured_ms "
                            "measured_step_ms"},
    {"peak_mem_GB", .synonyms = "peak_memory_GB measured_memory_GB"},
    DS_END,
};

enum { POSITION_ROPE, POSITION_LEARNED };

struct run_extras {
    uint32_t gpus, position, expert_tensor_parallel;
    double step_ms, peak_mem_GB;
};

static const ds_field extra_fields[] = {
    DS_COUNT(struct run_extras, gpus, DS_OPTIONAL, "tp * cp * dp * pp", .min = 1),
    DS_CHOICE(struct run_extras, position, "rope|learned", "rope", "Kind of positions"),
    DS_COUNT(struct run_extras, expert_tensor_parallel, DS_OPTIONAL, "Equal to tp", .min = 1),
    DS_REAL(struct run_extras, step_ms, DS_OPTIONAL, "Measured time", .min = 1e-6),
    DS_REAL(struct run_extras, peak_mem_GB, DS_OPTIONAL, "Measured memory", .min = 1e-6),
    DS_END,
};

static bool find_machine(const csv_table *table, const csv_row *row, const hardware_list *machines,
                         const char *title, size_t *index)
{
    const char *requested_name = get_cell_by_title(table, row, title);

    for (*index = 0; *index < machines->count; ++*index) {
        const struct hardware *machine = &machines->items[*index];
        const char *name = g_str_equal(title, "gpu") ? machine->gpu_name : machine->name;

        if (name && g_ascii_strcasecmp(name, requested_name) == 0) {
            return true;
        }
    }
    return csv_reject_row(table, row, "no machine has '%s' in its column %s", requested_name,
                          title);
}

/* With --hardware, a column that names machines selects nothing, so it must name only one. */
static bool check_single_machine(const csv_table *table, const char *title)
{
    const char *first_name = "";

    for (size_t i = table->header + 1; i < table->rows.count; i++) {
        const char *name = get_cell_by_title(table, &table->rows.items[i], title);

        first_name = *first_name ? first_name : name;
        if (*name && g_ascii_strcasecmp(name, first_name) != 0) {
            return csv_reject_row(table, &table->rows.items[i],
                                  "the column %s has no effect: it names '%.80s' and '%.80s', but "
                                  "--hardware is one machine; give --machines, or split the table",
                                  title, first_name, name);
        }
    }
    return true;
}

static struct run create_labeled_run(const csv_table *table, const csv_row *row)
{
    const char *id = get_cell_by_title(table, row, "id");

    return (struct run){
        .id = *id ? id : ds_printf(table->ctx, "line %u", row->line),
        .source = get_cell_by_title(table, row, "source"),
        .line = row->line,
        .peak_memory_gb = NAN,
        .correction = 1,
    };
}

static bool read_job(const csv_table *table, const csv_row *row, struct job *job)
{
    struct training_config *config = &job->config;

    if (!read_row_fields(table, row, transformer_model_fields, run_columns, &job->model) ||
        !read_row_fields(table, row, training_config_fields, nullptr, config)) {
        return false;
    }
    if (*get_cell_by_title(table, row, "pp_overlap") == '\0') { /* Megatron-LM's default */
        config->pp_overlap = config->vpp > 1 && config->dp_overlap;
    }
    if (config->micro_batch == 0) {
        ds_note(table->ctx, "%s:%u: no micro_batch; taking 1", table->path, row->line);
        config->micro_batch = 1;
    }
    const char *violation = resolve_model(table->ctx, &job->model);
    if (!violation) {
        violation = validate_job(job);
    }
    if (violation) {
        return csv_reject_row(table, row, "%s", format_job_error(table->ctx, job, violation));
    }
    return true;
}

static bool check_model_cells(const csv_table *table, const csv_row *row, const struct job *job,
                              const struct run_extras *extras)
{
    for (const ds_field *field = transformer_model_fields; field->name; field++) {
        const char *title = get_column_title(run_columns, field->name);
        const char *reason = explain_unused_model_key(&job->model, field->name);

        if (reason && !is_default_text(field, get_cell_by_title(table, row, title))) {
            return csv_reject_row(table, row, "%s: has no effect: %s", title, reason);
        }
    }
    if (*get_cell_by_title(table, row, "rope") && *get_cell_by_title(table, row, "position") &&
        job->model.rope != (extras->position == POSITION_ROPE)) {
        return csv_reject_row(table, row, "the columns rope and position contradict each other");
    }
    if (job->model.num_experts > 0 && extras->expert_tensor_parallel != 0 &&
        extras->expert_tensor_parallel != job->config.tp) {
        return csv_reject_row(table, row,
                              "expert_tensor_parallel is %u, but the cost model splits each expert "
                              "by tp, which is %u",
                              extras->expert_tensor_parallel, job->config.tp);
    }
    return true;
}

static bool read_run(const csv_table *table, const csv_row *row, const struct hardware *hardware,
                     struct run *run)
{
    struct run_extras extras = {};

    if (!read_job(table, row, &run->job) ||
        !read_row_fields(table, row, extra_fields, nullptr, &extras) ||
        !check_model_cells(table, row, &run->job, &extras)) {
        return false;
    }
    run->job.model.rope = run->job.model.rope && extras.position == POSITION_ROPE;
    run->seconds = extras.step_ms > 0 ? extras.step_ms / 1e3 : NAN;
    run->peak_memory_gb = extras.peak_mem_GB > 0 ? extras.peak_mem_GB : NAN;
    uint32_t gpu_count = count_job_ranks(&run->job.config);
    if (extras.gpus != 0 && extras.gpus != gpu_count) {
        return csv_reject_row(table, row, "gpus is %u, but tp * cp * dp * pp is %u", extras.gpus,
                              gpu_count);
    }
    if (run->job.config.dtype == DTYPE_FP8 && hardware->roofline.fp8_peak == 0) {
        return csv_reject_row(table, row, "the run is in fp8, but %s has no fp8 peak",
                              hardware->name);
    }
    const char *violation = validate_gpu_count(table->ctx, hardware, gpu_count);
    if (violation) {
        return csv_reject_row(table, row, "%s", violation);
    }
    return true;
}

bool read_runs(ds_context *ctx, const char *path, const hardware_list *machines,
               bool has_machine_table, run_list *runs)
{
    static const struct table_format format = {
        "layers", run_columns, {transformer_model_fields, training_config_fields, extra_fields}};
    const csv_table *table = open_table(ctx, path, &format);

    if (!table || (!has_machine_table && (!check_single_machine(table, "hardware") ||
                                          !check_single_machine(table, "gpu")))) {
        return false;
    }
    for (size_t i = table->header + 1; i < table->rows.count; i++) {
        const csv_row *row = &table->rows.items[i];
        struct run run = create_labeled_run(table, row);

        if ((has_machine_table &&
             !find_machine(table, row, machines, "hardware", &run.machine_index)) ||
            !read_run(table, row, &machines->items[run.machine_index], &run)) {
            return false;
        }
        *DS_PUSH(ctx, runs) = run;
    }
    return true;
}

struct timing {
    uint32_t ranks, nodes;
    uint32_t op; /* its choices are in the order of ds_op */
    uint64_t bytes;
    double time_us;
};

static const ds_field timing_fields[] = {
    DS_COUNT(struct timing, ranks, DS_REQUIRED, "Group size", .min = 2, .max = MAX_JOB_RANKS),
    DS_COUNT(struct timing, nodes, "1", "Nodes", .min = 1),
    DS_CHOICE(struct timing, op, "all_reduce|reduce_scatter|all_gather|alltoall", DS_REQUIRED,
              "As nccl-tests names it"),
    DS_INTEGER(struct timing, bytes, DS_REQUIRED, "Size of the vector"),
    DS_REAL(struct timing, time_us, DS_REQUIRED, "Measured time", .min = 1e-6),
    DS_END,
};

bool read_collectives(ds_context *ctx, const char *path, const hardware_list *machines,
                      bool has_machine_table, run_list *runs)
{
    static const struct column columns[] = {
        {.title = "id"},
        {.title = "source"},
        {"gpu", .synonyms = "gpu_type"},
        {"ranks", .synonyms = "num_ranks n_ranks gpus num_gpus n_gpus world_size"},
        {"nodes", .synonyms = "num_nodes n_nodes"},
        {"op", .synonyms = "operation collective"},
        {"bytes", .synonyms = "size size_B size_bytes message_size"},
        {"time_us", .synonyms = "latency_us"},
        DS_END,
    };
    static const struct table_format format = {"time_us", columns, {timing_fields}};
    const csv_table *table = open_table(ctx, path, &format);
    size_t skipped_count = 0;

    if (!table || (!has_machine_table && !check_single_machine(table, "gpu"))) {
        return false;
    }
    for (size_t i = table->header + 1; i < table->rows.count; i++) {
        const csv_row *row = &table->rows.items[i];
        struct run run = create_labeled_run(table, row);
        struct timing timing = {};

        if (!read_row_fields(table, row, timing_fields, nullptr, &timing) ||
            (has_machine_table && !find_machine(table, row, machines, "gpu", &run.machine_index))) {
            return false;
        }
        if (timing.nodes > 1 ||
            timing.ranks > machines->items[run.machine_index].software.node_ranks) {
            skipped_count++;
            continue;
        }
        run.seconds = timing.time_us / 1e6;
        run.collective = (communication){.op = timing.op,
                                         .rank_count = timing.ranks,
                                         .group_size = timing.ranks,
                                         .stride = 1,
                                         .bytes = timing.bytes};
        *DS_PUSH(ctx, runs) = run;
    }
    if (skipped_count > 0) {
        ds_note(ctx, "%s: %zu rows span nodes, and are skipped", path, skipped_count);
    }
    return true;
}
