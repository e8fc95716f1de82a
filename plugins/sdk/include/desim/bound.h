/* Lower bounds on the completion time of a collective, which hold for every algorithm. */
#ifndef DESIM_BOUND_H
#define DESIM_BOUND_H

#include <desim/collective.h>

/* ABI: frozen. */
typedef struct ds_bound {
    ds_time time;      /* includes packet headers */
    const char *cause; /* describes the bottleneck: "the 4 links into rank 0" */
} ds_bound;

/* The maximum of the bandwidth bound and the latency bound. Call it before the run starts, because
 * for all-to-all it may instantiate a solver. If the search reaches its work limit, or the solver
 * is not installed, the bound is still valid and `cause` says that a tighter one may exist. */
ds_bound ds_bound_of(ds_context *ctx, const ds_collective *collective);

#endif
