/* The interface of accelerators, which model the time of compute tasks and reductions. One
 * component may serve all ranks, or a component array may have one instance per rank. */
#ifndef DESIM_ACCELERATOR_H
#define DESIM_ACCELERATOR_H

#include <desim/plugin.h>

/* The work of one compute task, in one or both of two forms. ABI: new members are taken from
 * `reserved`, which must be zero. */
typedef struct ds_work {
    const struct ds_layer_pass *layer;   /* one pass of a layer (layer.h), or nullptr */
    const struct ds_operator *operators; /* a sequence of operators (operator.h) */
    uint32_t operator_count;
    uint64_t reserved[2];
} ds_work;

/* A rank runs one ds_work and, concurrently, one reduction at a time; further requests queue.
 * ABI: the table grows at the end. */
typedef struct ds_accelerator_calls {
    /* Called during set-up. Records an input error and returns false if it cannot model `work`. */
    bool (*accepts)(ds_context *ctx, void *state, const ds_work *work);
    /* Runs `work`, with its compute time multiplied by `slowdown`, and then posts `done`. */
    void (*compute)(ds_context *ctx, void *state, uint32_t rank, const ds_work *work,
                    double slowdown, ds_reply done);
    /* Adds two vectors, and then posts `done`. nullptr if reductions take no time. */
    void (*reduce)(ds_context *ctx, void *state, uint32_t rank, uint64_t element_count,
                   uint32_t element_bytes, ds_reply done);
    /* Optional: returns the duration of `work` on an idle accelerator, without running it. */
    ds_time (*estimate)(ds_context *ctx, void *state, const ds_work *work);
    /* Optional: whether work also stalls on a memory component, which `estimate` excludes. */
    bool (*stalls)(void *state);
} ds_accelerator_calls;

typedef DS_BINDING(ds_accelerator_calls) ds_accelerator;

#endif
