/* The data-parallel traffic that runs once per step, and its overlap with the passes. */
#ifndef MODEL_DATA_PARALLEL_H
#define MODEL_DATA_PARALLEL_H

#include "step_plan.h"

/* A shorter time is a rounding error. */
constexpr double NEGLIGIBLE_SECONDS = 1e-10;

/* Lists the weight all-gather of `chunk` (FORWARD) or its gradient reduction (BACKWARD). Without
 * dp_overlap, the first chunk of a stage carries the traffic of all the stage's chunks. */
void list_dp_traffic(const struct step_plan *plan, uint32_t chunk, enum direction direction,
                     struct traffic_list *list);

/* A stage's data-parallel traffic forms a FIFO queue: first the weights of every chunk, then the
 * gradients as they are computed. The members are seconds of traffic. */
struct dp_queue {
    double enqueued, completed;
    double required;      /* by the forward passes so far */
    double send_reserved; /* at the start of each pass, for the previous pass's overlapped send */
};

struct dp_queue create_dp_queue(const struct step_plan *plan, uint32_t stage);

/* The seconds of queued traffic that run before a pass, and concurrently with it. */
struct dp_progress {
    double exposed, overlapped;
};

/* Call this for each pass, in schedule order. What remains after the last pass is exposed. */
struct dp_progress advance_dp_queue(const struct step_plan *plan, struct dp_queue *queue,
                                    const struct pass *pass);

#endif
