/* The representation of a schedule. Include schedule.h, whose calls build it. */
#ifndef DESIM_SCHEDULE_TYPES_H
#define DESIM_SCHEDULE_TYPES_H

#include <desim/collective.h>

/* A value id: the index of the step that defines the value. */
typedef uint32_t ds_val;

typedef enum ds_step_kind {
    DS_STEP_INPUT,
    DS_STEP_TRANSFER, /* copies a from another member */
    DS_STEP_ATTACHED, /* copies a in the message of transfer b */
    DS_STEP_SUM,      /* reduces a and b */
    DS_STEP_SLICE,    /* a subrange of a */
    DS_STEP_JOIN,     /* a followed by b */
} ds_step_kind;

/* A node of the dataflow graph. ABI: frozen; new attributes go into arrays of ds_schedule. */
typedef struct ds_step {
    ds_step_kind kind;
    uint32_t member;       /* the member that holds the value */
    uint32_t piece, count; /* its first piece, and its number of pieces */
    ds_val a, b;           /* operands, or DS_NONE */
    uint32_t phase;
    uint32_t path, hops; /* transfers: offset and length in `paths`; routed if hops is 0 */
    uint32_t lane;       /* routed transfers: see ds_use_lane(); or DS_NONE */
    uint32_t place;      /* transfers: the queue position from ds_queue(), or DS_NONE */
    uint32_t label;      /* the source location, for ds_schedule.spell_label; or DS_NONE */
} ds_step;

/* Consecutive steps with common options. Values do not cross blocks, and all blocks run
 * concurrently. ABI: new members are taken from `reserved`. */
typedef struct ds_block {
    /* Pipeline iterations: each piece is divided into this many equal slices, and the block runs
     * once for each slice. 0 means 1. */
    uint32_t rounds;
    /* A smaller transfer is padded to this size. */
    uint64_t pad_bytes;
    /* Rank symmetry: the block represents one copy per member. Copy k is the block with every
     * member shifted cyclically by k positions in `order`, and every shard shifted with its owner.
     * Each value must lie within one shard, and ds_piece_add(), ds_use_path() and ds_exclude() are
     * not allowed. */
    bool rotates;
    const uint32_t *order; /* a permutation of the members, which is copied; nullptr: identity */
    ds_val first, end;     /* the steps first .. end - 1; set by the SDK */
    uint64_t reserved[3];
} ds_block;

/* A dependency edge. ABI: frozen. */
typedef struct ds_order {
    ds_val earlier, later;
} ds_order;

/* The arguments of ds_piece_add(). ABI: frozen. */
typedef struct ds_piece {
    uint32_t shard;
    double weight;
} ds_piece;

/* Plugins may read every member, but assign only `barrier`, `remark`, `label`, `spell_label` and
 * `source`. ABI: the SDK allocates it, and it grows at the end. */
typedef struct ds_schedule {
    ds_context *ctx;
    ds_collective collective;
    bool barrier;              /* no step starts until every step of an earlier phase has ended */
    const char *remark;        /* a description for the result, or nullptr */
    uint32_t parts;            /* pieces per shard; 0 after ds_piece_add() */
    DS_ARRAY(ds_piece) pieces; /* from ds_piece_add() */
    DS_ARRAY(ds_block) blocks;
    DS_ARRAY(ds_step) steps;   /* in topological order of their operands */
    DS_ARRAY(ds_order) orders; /* from ds_after() */
    struct ds_stages *stages;  /* nullptr, unless it has stages instead of steps: see stages.h */
    ds_counts kept;            /* the output values, from ds_keep() */
    ds_counts paths;           /* the link ids of all pinned paths */
    ds_counts excluded;        /* the relay members, from ds_exclude() */
    uint32_t phase, label;     /* assigned to new steps */
    /* A file reader sets `label` as it parses. This formats one for a message: "ring.xml:12". */
    const char *(*spell_label)(const void *source, uint32_t label);
    const void *source;
    const char *misuse; /* the error of the first invalid builder call, or nullptr */
    /* A dry run: the caller only asks whether the algorithm supports the collective, so the
     * algorithm may return without adding steps. */
    bool is_probe;
} ds_schedule;

#endif
