/* A folded torus. In each row and column, a link of class "long" connects coordinates i and i + 2,
 * and a short link connects the two ranks at each end. */
#include "topologies/common/grid_builder.h"

#include <glib.h>
#include <stdlib.h>

struct folded_torus {
    uint32_t rows, cols;
    double pitch;
};

/* Adds the links out of `rank` along `axis`, by descending coordinate. */
static void add_rank_links(ds_fabric *fabric, const ds_axis *axis, uint32_t rank)
{
    int size = (int)axis->size;
    int from = (int)(rank / axis->stride % axis->size);

    for (int to = MIN(from + 2, size - 1); to >= MAX(from - 2, 0); to--) {
        int distance = abs(to - from);
        bool is_at_end = MIN(from, to) == 0 || MAX(from, to) == size - 1;

        if (distance == 2 || (distance == 1 && is_at_end)) {
            add_link(fabric, rank, rank + (uint32_t)(to - from) * axis->stride,
                     CLASS_ATTRIBUTES(distance == 2 ? "long" : "default"));
        }
    }
}

static bool folded_torus_build(ds_context *, void *state, ds_fabric *fabric)
{
    const struct folded_torus *torus = state;

    add_grid_axis(fabric, torus->cols, DS_WIRING_FOLDED_RING);
    add_grid_axis(fabric, torus->rows, DS_WIRING_FOLDED_RING);
    if (!create_grid_nodes(fabric, 1)) {
        return false;
    }
    for (uint32_t rank = 0; rank < fabric->ranks; rank++) {
        add_rank_links(fabric, &fabric->grid.axes[0], rank);
        add_rank_links(fabric, &fabric->grid.axes[1], rank);
    }
    set_link_lengths(fabric, torus->pitch);
    return true;
}

static const ds_field fields[] = {
    DS_COUNT(struct folded_torus, rows, "8", "Rows of ranks", .min = 1, .max = DS_MAX_RANKS),
    DS_COUNT(struct folded_torus, cols, "8", "Columns of ranks", .min = 1, .max = DS_MAX_RANKS),
    PITCH_FIELD(struct folded_torus),
    DS_END,
};

DS_TOPOLOGY(folded_torus, struct folded_torus, folded_torus_build, .fields = fields,
            .summary = "A torus laid out so that no link spans more than two ranks");
