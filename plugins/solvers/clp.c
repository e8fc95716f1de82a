/* Maximum concurrent flow as a linear program, with one commodity per source member:
 *
 *     minimize T subject to
 *     (sum over sources of flow[source, arc]) - capacity[arc] * T <= 0     for each arc
 *     inflow[source, node] - outflow[source, node] = demand[source, node]  for each node != source
 *
 * The duals of the arc constraints are the arc lengths. This is a plugin so that only the runs that
 * need Clp load it. */
#include "plugins/sdk/internal/arrays.h"

#include <Clp_C_Interface.h>
#include <desim/capacity.h>
#include <float.h>
#include <math.h>

/* The matrix is in compressed sparse column form. Its rows are the arcs and then the nodes of each
 * source; its columns are the flows and then T. Capacities and demands are normalized. */
static void load_linear_program(Clp_Simplex *model, const ds_capacity *graph, const double *demand)
{
    ds_context *ctx = graph->ctx;
    size_t arc_count = graph->arcs.count;
    size_t flow_count = graph->members * arc_count;
    size_t row_count = arc_count + (size_t)graph->members * graph->nodes;
    CoinBigIndex *column_starts = DS_NEW(ctx, CoinBigIndex, flow_count + 2);
    int *row_indices = DS_NEW(ctx, int, 3 * flow_count + arc_count);
    double *values = DS_NEW(ctx, double, 3 * flow_count + arc_count);
    double *costs = DS_NEW(ctx, double, flow_count + 1);
    double *row_lower = DS_NEW(ctx, double, row_count);
    double *row_upper = DS_NEW(ctx, double, row_count);
    double max_demand = 0;

    for (size_t flow = 0; flow < flow_count; flow++) {
        const ds_arc *arc = &graph->arcs.items[flow % arc_count];
        size_t first_node_row = arc_count + flow / arc_count * graph->nodes;

        row_indices[3 * flow] = (int)(flow % arc_count);
        row_indices[3 * flow + 1] = (int)(first_node_row + arc->to);
        row_indices[3 * flow + 2] = (int)(first_node_row + arc->from);
        values[3 * flow] = values[3 * flow + 1] = 1;
        values[3 * flow + 2] = -1;
        column_starts[flow + 1] = (CoinBigIndex)(3 * flow + 3);
    }
    for (size_t arc = 0; arc < arc_count; arc++) {
        row_indices[3 * flow_count + arc] = (int)arc;
        values[3 * flow_count + arc] =
            -graph->arcs.items[arc].capacity / graph->arcs.items[0].capacity;
        row_lower[arc] = -DBL_MAX;
    }
    column_starts[flow_count + 1] = (CoinBigIndex)(3 * flow_count + arc_count);
    costs[flow_count] = 1;
    for (size_t pair = 0; pair < (size_t)graph->members * graph->members; pair++) {
        max_demand = fmax(max_demand, demand[pair]);
    }
    for (size_t src = 0; src < graph->members; src++) {
        for (size_t dst = 0; dst < graph->members; dst++) {
            size_t row = arc_count + src * graph->nodes + dst;

            row_upper[row] = demand[src * graph->members + dst] / max_demand;
            row_lower[row] = src == dst ? -DBL_MAX : row_upper[row];
        }
    }
    Clp_loadProblem(model, (int)flow_count + 1, (int)row_count, column_starts, row_indices, values,
                    nullptr, nullptr, costs, row_lower, row_upper);
    FREE_ALL(ctx, column_starts, row_indices, values, costs, row_lower, row_upper);
}

static bool clp_solve(const ds_capacity *graph, const double *demand, double *lengths)
{
    Clp_Simplex *model = Clp_newModel();

    Clp_setLogLevel(model, 0);
    load_linear_program(model, graph, demand);
    Clp_primal(model, 0);
    bool is_solved = Clp_isProvenOptimal(model);

    for (size_t arc = 0; is_solved && arc < graph->arcs.count; arc++) {
        lengths[arc] = fmax(0, -Clp_getRowPrice(model)[arc]);
    }
    Clp_deleteModel(model);
    return is_solved;
}

static const ds_flow_solver_calls solver_ops = {clp_solve};
static const ds_offer offers[] = {DS_OFFER("flow-solver", solver_ops), DS_END};

DS_PLUGIN(solver, clp, ds_stateless, .offers = offers,
          .summary = "Solves the linear program of the all-to-all bound with COIN-OR Clp");
