/* The operators and the communication of each block of a transformer, on one rank, for one
 * micro-batch. Expert routing is balanced, and attention is causal. */
#include "process_groups.h"
#include <assert.h>
#include <math.h>

/* Memory traffic per attention score of separate scale, mask, softmax and dropout kernels. */
constexpr int UNFUSED_SCORE_BYTES = 34;
/* Memory traffic per parameter of unscaling, clipping, Adam, and the copy back to 16 bits. */
constexpr int OPTIMIZER_BYTES = 40;

struct builder {
    const struct step_plan *plan;
    const struct transformer_model *model;
    const struct training_config *config;
    struct tensor_sizes sizes;
    struct block_plan *block;
    bool is_backward;
};

static void add_operator(const struct builder *builder, enum segment_kind kind, ds_operator op)
{
    const struct machine_costs *costs = builder->plan->costs;
    struct segment *segment = &builder->block->segments[kind];
    double seconds = costs->estimate_operator(costs->user, &op);

    assert(segment->operator_count < MAX_SEGMENT_OPERATORS);
    segment->operators[segment->operator_count] = op;
    segment->operator_seconds[segment->operator_count++] = seconds;
    segment->compute_seconds += seconds;
}

static void add_collectives(const struct builder *builder, enum segment_kind kind,
                            enum process_group group, ds_op op, double bytes, uint32_t count)
{
    add_traffic(builder->plan, &builder->block->segments[kind].traffic, group, op, bytes, count);
}

/* `bytes` is the forward memory traffic. The backward pass also reads the gradient. */
static void add_elementwise(const struct builder *builder, const char *name, double bytes,
                            double kernel_count)
{
    bytes *= builder->is_backward ? 1.5 : 1;
    if (builder->config->sharding == SHARDING_ZERO3) {
        bytes *= builder->plan->costs->software.fsdp_passes;
    }
    add_operator(builder, SEGMENT_OTHER,
                 (ds_operator){name, DS_OPERATOR_VECTOR, .flops = bytes / 2, .bytes = bytes,
                               .kernels = kernel_count});
}

/* Returns `count` GEMMs of m x k by k x n. The backward pass has two for each: one for the input
 * gradient, and one for the weight gradient. */
static ds_operator create_gemm(const struct builder *builder, const char *name, double m, double k,
                               double n, double count)
{
    count *= builder->is_backward ? 2 : 1;
    return (ds_operator){.name = name,
                         .flops = count * 2 * m * k * n,
                         .bytes = count * 2 * (m * k + k * n + m * n),
                         .m = m,
                         .k = k,
                         .n = n,
                         .kernels = count};
}

static void add_linear(const struct builder *builder, const char *name, double m, double k,
                       double n, double count)
{
    ds_operator op = create_gemm(builder, name, m, k, n, count);

    if (builder->config->dtype == DTYPE_FP8) {
        op.bits = 8;
        add_elementwise(builder, "fp8 cast", 3 * m * k * count, count);
    }
    add_operator(builder, SEGMENT_GEMM, op);
}

/* Adds the collectives of a column-parallel and a row-parallel linear layer. */
static void add_tp_traffic(const struct builder *builder, double tokens, bool is_overlapped)
{
    double bytes = 2 * tokens * builder->sizes.hidden;
    enum segment_kind segment = is_overlapped ? SEGMENT_GEMM : SEGMENT_BLOCKING;

    if (!builder->config->sp) {
        add_collectives(builder, segment, GROUP_TP, DS_ALLREDUCE, bytes, 1);
        return;
    }
    add_collectives(builder, segment, GROUP_TP, DS_ALLGATHER, bytes, 1);
    add_collectives(builder, segment, GROUP_TP, DS_REDUCESCATTER, bytes, 1);
    if (builder->is_backward) { /* the input was saved in shards, and is gathered again */
        add_collectives(builder, SEGMENT_GEMM, GROUP_TP, DS_ALLGATHER, bytes, 1);
    }
}

static void add_cp_traffic(const struct builder *builder)
{
    double query_bytes = 2 * builder->sizes.tokens * builder->sizes.query_width;
    double key_bytes = 2 * builder->sizes.tokens * builder->sizes.key_width;

    if (builder->config->cp_comm == CP_COMM_ALLTOALL) { /* queries and outputs; keys and values */
        add_collectives(builder, SEGMENT_BLOCKING, GROUP_CP, DS_ALLTOALL, query_bytes, 2);
        add_collectives(builder, SEGMENT_BLOCKING, GROUP_CP, DS_ALLTOALL, key_bytes, 2);
        return;
    }
    double kv_bytes = 2 * key_bytes * builder->config->cp;
    add_collectives(builder, SEGMENT_ATTENTION, GROUP_CP, DS_ALLGATHER, kv_bytes, 1);
    if (builder->is_backward) {
        add_collectives(builder, SEGMENT_ATTENTION, GROUP_CP, DS_REDUCESCATTER, kv_bytes, 1);
    }
}

/* Returns the fraction of the causal triangle of scores that lies within the layer's window. */
static double compute_window_fraction(const struct transformer_model *model, enum block_kind kind)
{
    double outside = 1 - (double)model->sliding_window / model->seq_length;

    return kind == BLOCK_WINDOWED_DENSE || kind == BLOCK_WINDOWED_MOE ? 1 - outside * outside : 1;
}

/* Only flash attention skips masked scores; the other kernels compute the full matrix. */
static void add_attention_core(const struct builder *builder, enum block_kind kind)
{
    const struct tensor_sizes *sizes = &builder->sizes;
    bool is_backward = builder->is_backward;
    double gemm_flops = 2 * sizes->scores * builder->model->kv_channels; /* of one of the two */
    ds_operator op = {.name = "attention", .kernels = 1};

    if (builder->config->attention == ATTENTION_FLASH) {
        op.kind = DS_OPERATOR_ATTENTION;
        op.flops =
            gemm_flops * compute_window_fraction(builder->model, kind) * (is_backward ? 2.5 : 1);
        op.bytes =
            4 * sizes->tokens * (sizes->query_width + sizes->key_width) * (is_backward ? 2 : 1);
    } else {
        bool is_unfused = builder->config->attention == ATTENTION_UNFUSED;
        double fused_score_bytes = (is_backward ? 14 : 8) + (builder->config->dropout ? 5 : 0);

        op.flops = 2 * gemm_flops * (is_backward ? 2 : 1);
        op.bytes = sizes->scores * (is_unfused ? UNFUSED_SCORE_BYTES : fused_score_bytes);
        op.kernels = (is_backward ? 5 : 3) + (builder->config->dropout ? 1 : 0);
    }
    add_operator(builder, SEGMENT_ATTENTION, op);
    add_cp_traffic(builder);
}

/* Adds `mlp_count` MLPs, among which `tokens` are divided evenly. */
static void add_mlps(const struct builder *builder, double tokens, uint32_t full_width,
                     double mlp_count)
{
    const struct tensor_sizes *sizes = &builder->sizes;
    double width = (double)full_width / builder->config->tp;
    double rows = tokens / mlp_count;

    add_linear(builder, "mlp up", rows, sizes->hidden, sizes->up_matrix_count * width, mlp_count);
    add_elementwise(builder, "activation", 2 * (1 + sizes->up_matrix_count) * tokens * width, 1);
    add_linear(builder, "mlp down", rows, width, sizes->hidden, mlp_count);
}

static void add_dense_mlp(const struct builder *builder, uint32_t width)
{
    add_mlps(builder, builder->sizes.tokens, width, 1);
    add_tp_traffic(builder, builder->sizes.tokens, builder->config->tp_overlap);
}

static void add_experts(const struct builder *builder)
{
    const struct transformer_model *model = builder->model;
    const struct tensor_sizes *sizes = &builder->sizes;
    double routed_tokens = sizes->tokens * model->moe_router_topk;
    double local_tokens = sizes->residual / sizes->hidden;

    add_operator(
        builder, SEGMENT_OTHER,
        create_gemm(builder, "router", local_tokens, sizes->hidden, model->num_experts, 1));
    add_elementwise(builder, "permute", 8 * routed_tokens * sizes->hidden, 2);
    add_collectives(builder, SEGMENT_BLOCKING, GROUP_EP, DS_ALLTOALL,
                    2 * sizes->residual * model->moe_router_topk, 2); /* dispatch and combine */
    add_mlps(builder, routed_tokens, model->moe_ffn_hidden_size,
             (double)model->num_experts / builder->config->ep);
    add_tp_traffic(builder, routed_tokens, false);
    if (model->moe_shared_expert_intermediate_size > 0) {
        add_dense_mlp(builder, model->moe_shared_expert_intermediate_size);
    }
}

static void add_layer(const struct builder *builder, enum block_kind kind)
{
    const struct tensor_sizes *sizes = &builder->sizes;
    double tokens = sizes->tokens;

    add_elementwise(builder, "norm", 8 * sizes->residual, 2);
    add_linear(builder, "qkv projection", tokens, sizes->hidden,
               sizes->query_width + 2 * sizes->key_width, 1);
    if (builder->model->rope) {
        add_elementwise(builder, "rope", 4 * tokens * (sizes->query_width + sizes->key_width), 1);
    }
    add_attention_core(builder, kind);
    add_linear(builder, "output projection", tokens, sizes->query_width, sizes->hidden, 1);
    add_tp_traffic(builder, tokens, builder->config->tp_overlap);
    if (is_moe_layer(kind)) {
        add_experts(builder);
    } else {
        add_dense_mlp(builder, builder->model->ffn_hidden_size);
    }
    add_elementwise(builder, "residual", (builder->config->dropout ? 14 : 12) * sizes->residual, 2);
}

/* Both blocks are vocabulary-parallel. The embedding has its all-reduce in the forward pass, and
 * the head in the backward pass. */
static void add_embedding_or_head(const struct builder *builder, enum block_kind kind)
{
    double tokens = builder->sizes.tokens;
    double hidden = builder->sizes.hidden;
    double vocabulary = builder->sizes.vocabulary;

    if (kind == BLOCK_EMBEDDING) {
        add_elementwise(builder, "embedding", 4 * tokens * hidden, 1);
    } else {
        add_operator(builder, SEGMENT_GEMM,
                     create_gemm(builder, "output layer", tokens, hidden, vocabulary, 1));
        add_elementwise(builder, "loss", 8 * tokens * vocabulary, 1);
    }
    if (kind == (builder->is_backward ? BLOCK_HEAD : BLOCK_EMBEDDING)) {
        add_collectives(builder, SEGMENT_BLOCKING, GROUP_TP, DS_ALLREDUCE, 2 * tokens * hidden, 1);
    }
}

static void add_zero3_traffic(const struct builder *builder, enum block_kind kind)
{
    struct weights weights = count_block_weights(builder->plan->job, kind);
    struct traffic_list *list = &builder->block->zero3_traffic;

    add_weight_traffic(builder->plan, list, DS_ALLGATHER, weights, 2);
    if (builder->is_backward && builder->config->grad_sync) {
        add_weight_traffic(builder->plan, list, DS_REDUCESCATTER, weights,
                           builder->config->grad_bytes);
    }
}

/* Returns the time that the host takes to issue the block's kernels. */
static double estimate_host_seconds(const struct builder *builder, enum block_kind kind)
{
    const struct software_overheads *software = &builder->plan->costs->software;
    const struct traffic_list *blocking = &builder->block->segments[SEGMENT_BLOCKING].traffic;
    double seconds = software->host_layer;

    if (!is_layer(kind) || builder->config->attention == ATTENTION_FLASH) {
        return 0;
    }
    if (builder->is_backward && builder->config->recompute == RECOMPUTE_FULL) {
        seconds *= 2;
    }
    for (uint32_t i = 0; i < blocking->count; i++) {
        seconds += (double)blocking->items[i].count * software->host_collective;
    }
    return seconds;
}

static void sum_block_times(const struct builder *builder, enum block_kind kind)
{
    struct block_plan *block = builder->block;
    double overlapped = 0;
    double seconds = 0;

    for (uint32_t i = 0; i < SEGMENT_COUNT; i++) {
        const struct segment *segment = &block->segments[i];

        block->compute_seconds += segment->compute_seconds;
        seconds += fmax(segment->compute_seconds, segment->traffic.seconds);
        overlapped += fmin(segment->compute_seconds, segment->traffic.seconds);
    }
    block->host_wait = fmax(0, estimate_host_seconds(builder, kind) - seconds);
    seconds += block->host_wait;
    if (builder->config->dp_overlap && kind != BLOCK_EMBEDDING) {
        block->overlap_window =
            builder->plan->has_shared_dp_links ? block->compute_seconds - overlapped : seconds;
    }
    double zero3_seconds = block->zero3_traffic.seconds;
    double zero3_overlapped = fmin(block->overlap_window, zero3_seconds);
    block->interference =
        builder->plan->costs->software.overlap_loss * (overlapped + zero3_overlapped);
    block->compute_seconds += block->host_wait;
    block->seconds = seconds + zero3_seconds - zero3_overlapped + block->interference;
}

static void build_block(struct builder *builder, enum block_kind kind, enum direction direction)
{
    if (is_layer(kind) && direction == BACKWARD) { /* recomputation repeats forward operators */
        builder->is_backward = false;
        if (builder->config->recompute == RECOMPUTE_FULL) {
            add_layer(builder, kind);
        } else if (builder->config->recompute == RECOMPUTE_SELECTIVE) {
            add_attention_core(builder, kind);
        }
    }
    builder->is_backward = direction == BACKWARD;
    if (is_layer(kind)) {
        add_layer(builder, kind);
    } else {
        add_embedding_or_head(builder, kind);
    }
    if (builder->config->sharding == SHARDING_ZERO3) {
        add_zero3_traffic(builder, kind);
    }
    sum_block_times(builder, kind);
}

/* Only for speed: a search builds thousands of plans, so the arrays are not zeroed. */
static void clear_block(struct block_plan *block)
{
    for (uint32_t i = 0; i < SEGMENT_COUNT; i++) {
        block->segments[i].operator_count = 0;
        block->segments[i].compute_seconds = 0;
        clear_traffic(&block->segments[i].traffic);
    }
    clear_traffic(&block->zero3_traffic);
    block->host_wait = block->interference = block->overlap_window = 0;
    block->compute_seconds = block->seconds = 0;
}

void build_step_plan(struct step_plan *plan, const struct job *job,
                     const struct machine_costs *costs)
{
    struct builder builder = {plan, &job->model, &job->config, .sizes = compute_tensor_sizes(job)};

    assert(!validate_job(job));
    plan->job = job;
    plan->costs = costs;
    plan->has_shared_dp_links = is_dp_sharing_links(plan);
    for (enum block_kind kind = 0; kind < BLOCK_KIND_COUNT; kind++) {
        for (enum direction direction = FORWARD; direction <= BACKWARD; direction++) {
            builder.block = &plan->blocks[kind][direction];
            clear_block(builder.block);
            if (!is_layer(kind) || count_layers(&job->model, kind) > 0) {
                build_block(&builder, kind, direction);
            }
        }
    }
    clear_traffic(&plan->input_gather);
    if (job->config.pp > 1 && !job->config.sp) { /* each tensor-parallel rank receives a shard */
        add_traffic(plan, &plan->input_gather, GROUP_TP, DS_ALLGATHER,
                    2 * builder.sizes.tokens * builder.sizes.hidden, 1);
    }
}

ds_operator create_optimizer_operator(const struct job *job, uint32_t stage)
{
    const struct training_config *config = &job->config;
    struct weights weights = sum_block_weights(job, count_stage_blocks(job, stage));
    double updated = count_updated_weights(config, weights);
    double zeroed = config->sharding == SHARDING_ZERO3 ? updated : weights.shared + weights.experts;

    return (ds_operator){.name = "optimizer",
                         .kind = DS_OPERATOR_VECTOR,
                         .flops = 12 * updated,
                         .bytes = OPTIMIZER_BYTES * updated + config->grad_bytes * zeroed,
                         .kernels = 1};
}
