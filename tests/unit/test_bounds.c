/* The bandwidth bounds against closed forms, and against the enumeration of all cuts and partitions
 * of small random fabrics. */
#include "fixture.h"

#include <desim/bound.h>
#include <glib.h>
#include <math.h>

enum { MAX_NODES = 7, TRIAL_COUNT = 40 };

constexpr double VECTOR_BYTES = 16 * 9 * 5 * 7 * 1000; /* divisible by every group size below */
constexpr ds_rate UNIT_RATE = 1e9;

/* A random spanning tree, plus `extra_edge_count` random edges. */
static struct fabric_generator {
    ds_random random;
    uint32_t switch_count, extra_edge_count;
    bool is_symmetric;
} generator;

static void add_random_edge(ds_fabric *fabric, uint32_t a, uint32_t b)
{
    ds_link *pair = ds_edge_add(fabric, a, b);

    pair[0].bandwidth = UNIT_RATE * (1 + ds_random_below(&generator.random, 8));
    pair[1].bandwidth = generator.is_symmetric
                            ? pair[0].bandwidth
                            : UNIT_RATE * (1 + ds_random_below(&generator.random, 8));
}

static bool random_fabric_build(ds_context *, void *, ds_fabric *fabric)
{
    uint32_t node_count = MAX_NODES - ds_random_below(&generator.random, 3);

    cr_assert(ds_fabric_nodes(fabric, node_count - generator.switch_count, generator.switch_count));
    for (uint32_t node = 1; node < node_count; node++) {
        add_random_edge(fabric, node, ds_random_below(&generator.random, node));
    }
    for (uint32_t i = 0; i < generator.extra_edge_count; i++) {
        uint32_t node = 1 + ds_random_below(&generator.random, node_count - 1);

        add_random_edge(fabric, node, ds_random_below(&generator.random, node));
    }
    return true;
}

DS_TOPOLOGY(random_fabric, ds_stateless, random_fabric_build, .summary = "A random fabric");

static struct fixture create_random_fixture(void)
{
    ds_error error = {};

    cr_assert(ds_plugin_register(&ds_plugin_topology_random_fabric, &error), "%s", error.message);
    return create_fixture("topology: {type: random-fabric}, link: {type: wire}");
}

/* The bound for all ranks, with rank 0 as the root. */
static ds_bound compute_bound(struct fixture fixture, ds_op op)
{
    ds_counts ranks = ds_live_ranks(fixture.ctx, &fixture.network->fabric);
    ds_collective collective = {.op = op,
                                .members = (uint32_t)ranks.count,
                                .ranks = ranks.items,
                                .elements = (uint64_t)VECTOR_BYTES,
                                .element_bytes = 1,
                                .network = fixture.network};

    return ds_bound_of(fixture.ctx, &collective);
}

static void check_bound(struct fixture fixture, ds_op op, double expected_seconds)
{
    ds_bound bound = compute_bound(fixture, op);
    double expected_ps = expected_seconds * DS_SECOND;

    cr_assert_float_eq((double)bound.time, expected_ps, 1e-6 * expected_ps,
                       "%s: %g ps, not %g (%s)", ds_op_name(op), (double)bound.time, expected_ps,
                       bound.cause);
}

Test(bounds, match_closed_forms)
{
    /* In units of the vector's transmission time on one link. */
    static const struct {
        const char *topology;
        double allgather, broadcast, allreduce, alltoall;
    } cases[] = {
        {"ring, ranks: 8", 7.0 / 8 / 2, 1.0 / 2, 2.0 * 7 / 16, 4.0 * 4 / 8 / 2},
        {"ring, ranks: 5, one_way: true", 4.0 / 5, 1, 2.0 * 4 / 5, (1.0 + 2 + 3 + 4) / 5},
        {"switch, ranks: 6", 5.0 / 6, 1, 2.0 * 5 / 6, 5.0 / 6},
        {"mesh, rows: 4, cols: 4", 15.0 / 16 / 2, 1.0 / 2, 2.0 * 15 / 48, 8.0 * 8 / 16 / 4},
    };

    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *components = g_strdup_printf(
            "topology: {type: %s}, link: {type: wire, bandwidth: 1GB/s}", cases[i].topology);
        AUTO_FIXTURE struct fixture fixture = create_fixture(components);
        double unit = VECTOR_BYTES / UNIT_RATE;

        check_bound(fixture, DS_ALLGATHER, cases[i].allgather * unit);
        check_bound(fixture, DS_REDUCESCATTER, cases[i].allgather * unit);
        check_bound(fixture, DS_BROADCAST, cases[i].broadcast * unit);
        check_bound(fixture, DS_REDUCE, cases[i].broadcast * unit);
        check_bound(fixture, DS_ALLREDUCE, cases[i].allreduce * unit);
        check_bound(fixture, DS_ALLTOALL, cases[i].alltoall * unit);
    }
}

/* The maximum, over all node sets, of the bytes that must enter over the capacity into the set. For
 * a reduction, of the bytes that must leave. */
static double enumerate_cuts(const ds_fabric *fabric, ds_op op)
{
    double max_seconds = 0;

    for (uint32_t set = 1; set + 1 < UINT32_C(1) << fabric->node_count; set++) {
        int inside_count = __builtin_popcount(set & ((UINT32_C(1) << fabric->ranks) - 1));
        double fraction = 1 - (double)inside_count / fabric->ranks;
        double capacity = 0;

        if (ds_op_has_root(op)) {
            fraction = set & 1 ? 0 : 1;
        } else if (op == DS_ALLTOALL) {
            fraction *= inside_count;
        }
        for (size_t i = 0; i < fabric->links.count; i++) {
            const ds_link *link = &fabric->links.items[i];
            uint32_t inner = ds_op_reduces(op) ? link->src : link->dst;
            uint32_t outer = ds_op_reduces(op) ? link->dst : link->src;

            capacity += (set >> inner & 1) && !(set >> outer & 1) ? link->bandwidth : 0;
        }
        if (inside_count > 0) {
            max_seconds = fmax(max_seconds, fraction * VECTOR_BYTES / capacity);
        }
    }
    return max_seconds;
}

/* Switches do not copy or reduce, so the ranks send, and receive, ranks - 1 vectors in total. */
static double compute_total_traffic_bound(const ds_fabric *fabric)
{
    double out_capacity = 0;
    double in_capacity = 0;

    for (size_t i = 0; i < fabric->links.count; i++) {
        const ds_link *link = &fabric->links.items[i];

        out_capacity += link->src < fabric->ranks ? link->bandwidth : 0;
        in_capacity += link->dst < fabric->ranks ? link->bandwidth : 0;
    }
    return (fabric->ranks - 1) * VECTOR_BYTES / fmin(out_capacity, in_capacity);
}

Test(bounds, one_phase_operations_match_the_tightest_cut)
{
    static const ds_op ops[] = {DS_ALLGATHER, DS_REDUCESCATTER, DS_BROADCAST, DS_REDUCE};

    for (uint32_t trial = 0; trial < TRIAL_COUNT; trial++) {
        generator =
            (struct fabric_generator){{trial}, .switch_count = trial % 3, .extra_edge_count = 4};
        AUTO_FIXTURE struct fixture fixture = create_random_fixture();
        const ds_fabric *fabric = &fixture.network->fabric;

        for (size_t i = 0; i < G_N_ELEMENTS(ops); i++) {
            check_bound(fixture, ops[i],
                        fmax(enumerate_cuts(fabric, ops[i]), compute_total_traffic_bound(fabric)));
        }
    }
}

/* Extends parts[0 .. node - 1], which use `part_count` parts, in every way. Returns the maximum of
 * 2 (p - 1) M / (capacity between the p parts). */
static double enumerate_partitions(const ds_fabric *fabric, uint32_t *parts, uint32_t node,
                                   uint32_t part_count)
{
    double max_seconds = 0;
    double capacity = 0;

    if (node < fabric->node_count) {
        for (parts[node] = 0; parts[node] <= part_count; parts[node]++) {
            max_seconds = fmax(max_seconds, enumerate_partitions(fabric, parts, node + 1,
                                                                 MAX(part_count, parts[node] + 1)));
        }
        return max_seconds;
    }
    for (size_t i = 0; i < fabric->links.count; i++) {
        const ds_link *link = &fabric->links.items[i];

        capacity += parts[link->src] != parts[link->dst] ? link->bandwidth : 0;
    }
    return part_count > 1 ? 2 * (part_count - 1) * VECTOR_BYTES / capacity : 0;
}

Test(bounds, allreduce_matches_the_tightest_partition)
{
    for (uint32_t trial = 0; trial < TRIAL_COUNT; trial++) {
        generator = (struct fabric_generator){{trial}, .extra_edge_count = 5, .is_symmetric = true};
        AUTO_FIXTURE struct fixture fixture = create_random_fixture();
        uint32_t parts[MAX_NODES] = {};

        check_bound(fixture, DS_ALLREDUCE,
                    enumerate_partitions(&fixture.network->fabric, parts, 0, 0));
    }
}

#ifdef HAVE_CLP
/* Paths in a tree are unique, so the maximum concurrent flow attains the tightest cut. */
Test(bounds, alltoall_on_a_tree_matches_the_tightest_cut)
{
    for (uint32_t trial = 0; trial < TRIAL_COUNT; trial++) {
        generator = (struct fabric_generator){{trial}, .switch_count = trial % 3};
        AUTO_FIXTURE struct fixture fixture = create_random_fixture();

        check_bound(fixture, DS_ALLTOALL, enumerate_cuts(&fixture.network->fabric, DS_ALLTOALL));
    }
}
#endif
