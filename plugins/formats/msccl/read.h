/* The parts of the MSCCL reader. parse_xml.c parses the program and read.c resolves its
 * dependencies. symbolic_execution.c then translates it to a schedule, with gpu_buffers.c for the
 * contents of the buffers and happens_before.c to detect data races. */
#ifndef MSCCL_READ_H
#define MSCCL_READ_H

#include "format.h"

/* What a step does to each chunk, in this order. It sums all that it receives and reads. */
enum step_action { RECEIVES = 1, READS_SRC = 2, READS_DST = 4, WRITES_DST = 8, SENDS = 16 };

struct gpu {
    bool is_defined;
    bool is_relay;                       /* see ds_exclude() */
    uint32_t chunk_counts[BUFFER_COUNT]; /* as declared */
};

/* An absent peer or dependency is DS_NONE. An id is a number in the file; an index is a position in
 * the program's `steps`. */
struct step {
    uint32_t gpu, block_id, step_id, line;
    uint32_t send_peer, receive_peer, channel;
    unsigned actions; /* enum step_action flags */
    struct address src, dst;
    uint32_t chunk_count;
    uint32_t dependency_block_id, dependency_step_id;
    bool has_dependents; /* hasdep */

    uint32_t block_start; /* the index of the first step of its thread block */
    uint32_t dependency_index;
};

struct program {
    struct import *import;
    ds_op op;
    uint32_t gpu_count, root;
    uint32_t chunk_count; /* nchunksperloop */
    bool is_in_place;
    struct gpu *gpus;
    DS_ARRAY(struct step) steps; /* read.c sorts them by gpu, block_id and step_id */
};

static inline void set_step_location(struct import *import, const struct step *step)
{
    SET_LOCATION(import, ":%u: gpu %u, tb %u, step %u", step->line, step->gpu, step->block_id,
                 step->step_id);
}

bool parse_msccl_xml(struct program *program, const char *text, size_t size);

/* Executes the program symbolically, which writes the import's schedule. */
bool execute_msccl_program(const struct program *program);

/* ---- happens_before.c. Steps are given by index. ---- */

struct happens_before_graph {
    const struct program *program;
    uint32_t *execution_order; /* by step: its position, from 1; 0 until it is executed */
    uint32_t *matching_send; /* by step: the send of the last chunk that it received, or DS_NONE */
    uint32_t *last_search;   /* by step: the number of the last search that reached it */
    uint32_t *search_queue;
    uint32_t executed_count, search_count;
    uint64_t remaining_visits; /* the limit on all searches together */
    /* (block_start of A, block_start of B) -> 1 + the last step of A known to precede B's next */
    GHashTable *known_predecessors;
};

struct happens_before_graph create_happens_before_graph(const struct program *program);
/* Warns if the search limit was reached. */
void destroy_happens_before_graph(struct happens_before_graph *graph);
void record_step_execution(struct happens_before_graph *graph, uint32_t step);

/* `current` is the step being executed. Always true once the search limit is reached. */
bool is_ordered_before(struct happens_before_graph *graph, uint32_t earlier, uint32_t current);

/* ---- gpu_buffers.c. `step` is the index of the step being executed. ---- */

struct gpu_memory *create_gpu_memory(const struct program *program,
                                     struct happens_before_graph *graph);

/* Adds the chunk at `address` to `*value`, or assigns it if `*value` is DS_NONE. A sum waits for
 * the value `ready`, unless that is DS_NONE. */
bool accumulate_chunk(struct gpu_memory *memory, uint32_t step, struct address address,
                      ds_val ready, ds_val *value);
bool store_chunk(struct gpu_memory *memory, uint32_t step, struct address address, ds_val value);

/* Checks the final contents of the output buffers, and marks them as the schedule's outputs. */
bool mark_output_buffers(struct gpu_memory *memory);

#endif
