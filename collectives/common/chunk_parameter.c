/* Field tables and traits of the pipelining parameters. */
#include "planning.h"

#include <desim/stages.h>

const ds_field pipeline_fields[] = {
    DS_COUNT(struct pipeline, chunks, "1", "Pipeline chunks that each message is split into",
             .min = 1, .max = DS_MAX_CHUNKS),
    DS_END,
};

const ds_field tree_pipeline_fields[] = {
    DS_SIZE(struct tree_pipeline, chunk, "12KiB", "Maximum size that a tree sends in one round",
            .min = 1),
    DS_FIELDS(struct tree_pipeline, options, ds_tree_fields),
    DS_END,
};

ds_algorithm_traits get_chunk_count_traits(ds_context *, void *, const ds_collective *)
{
    return (ds_algorithm_traits){.tunables = {{.name = "chunks", .kind = DS_TUNE_CHUNK_COUNT}}};
}

ds_algorithm_traits get_chunk_size_traits(ds_context *, void *, const ds_collective *)
{
    return (ds_algorithm_traits){.tunables = {{.name = "chunk", .kind = DS_TUNE_CHUNK_SIZE}}};
}

bool check_chunk_size(ds_context *ctx, const ds_collective *collective, uint64_t chunk_bytes)
{
    if (chunk_bytes < collective->element_bytes) {
        return ds_refuse(ctx, "chunk", "a chunk must hold at least one element of %u bytes",
                         collective->element_bytes);
    }
    return true;
}
