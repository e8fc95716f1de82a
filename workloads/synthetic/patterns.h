/* Traffic patterns: the destinations of each rank's packets. */
#ifndef SYNTHETIC_PATTERNS_H
#define SYNTHETIC_PATTERNS_H

#include <desim/fabric.h>

enum pattern {
    UNIFORM,
    TRANSPOSE,
    BIT_COMPLEMENT,
    BIT_REVERSE,
    SHUFFLE,
    TORNADO,
    NEIGHBOR,
    HOTSPOT,
    PERMUTATION,
};

struct traffic {
    enum pattern pattern;
    bool self;
    ds_counts digits, hotspots;
    double hotspot_share;
    uint64_t permutation_seed;

    /* Set by init_traffic(). */
    ds_counts live_ranks;
    uint32_t *destinations; /* by rank, DS_NONE if it has failed; nullptr for a random pattern */
};

extern const ds_field traffic_fields[];

/* Also fills in the default of `digits`. Returns false after an input error. */
bool init_traffic(ds_context *ctx, struct traffic *traffic, const ds_fabric *fabric);

/* `sender_index` is an index of live_ranks. */
bool has_destination(const struct traffic *traffic, uint32_t sender_index);
uint32_t select_destination(const struct traffic *traffic, uint32_t sender_index,
                            ds_random *random);

#endif
