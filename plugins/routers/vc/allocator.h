/* Separable allocators with round-robin arbiters, for all routers of a region at once.
 *
 * Each arbiter of the first side selects one of its requests, and each arbiter of the other side
 * then selects one of those. With the outputs first, this is iSLIP. An arbiter selects the highest
 * priority, if its side uses priorities, and then the first from its round-robin pointer. Only the
 * grants of the first iteration move these pointers. The cost is constant per request for any
 * radix, and the result does not depend on the order of the requests. */
#ifndef VC_ALLOCATOR_H
#define VC_ALLOCATOR_H

#include <stddef.h>
#include <stdint.h>

enum side { INPUT, OUTPUT };

/* The top bits of a request's `requester` are its priority level, of which 0 is the highest. */
constexpr int PRIORITY_SHIFT = 28;
constexpr uint32_t PRIORITY_MASK = UINT32_C(0xf) << PRIORITY_SHIFT;
/* The top priority bit. Of two requests for the same input and output, one with this bit loses
 * even if no side uses priorities. */
constexpr uint32_t SPECULATIVE = UINT32_C(1) << 31;
/* Above any valid key, but below that of a request that has lost at its first arbiter. */
constexpr uint32_t NO_REQUEST = UINT32_MAX - 1;

struct arbiter {
    uint32_t pointer; /* an arbiter of the other side: in the same router, or one past its last */
    uint32_t min_key; /* of its requests; NO_REQUEST between calls */
};

struct request {
    uint32_t arbiters[2]; /* by side */
    uint32_t requester;   /* an input virtual channel (VC), and a priority level */
    uint32_t key;         /* private to the allocator */
};

struct allocator {
    struct arbiter *arbiters; /* of both sides */
    uint32_t *vc_pointers;    /* by input: round-robin among its requests for one output */
    /* Only if iteration_count > 1. By arbiter: the value of call_count at its last grant. */
    uint64_t *last_grant_calls, call_count;
    enum side first_side;
    bool has_priorities;        /* if not, every request has level 0 */
    uint32_t priority_masks[2]; /* by side: PRIORITY_MASK if it uses priorities, else 0 */
    uint32_t iteration_count;
};

/* Moves the granted requests to `grants`, and returns their number. The others stay in `requests`,
 * and *request_count is updated. Requests must be distinct, and `grants` needs one extra entry. */
size_t allocate_requests(struct allocator *allocator, struct request *requests,
                         size_t *request_count, struct request *grants);

#endif
