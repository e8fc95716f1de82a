/* Each arbitration of the separable allocator is a minimum of keys. Only for speed, the loops use
 * arithmetic instead of branches on the requests, which would be mispredicted under load. */
#include "allocator.h"

#include <assert.h>

/* From the most significant bit, a key is: priority level (4 bits), distance from the arbiter's
 * pointer (21), SPECULATIVE (1), and distance from the VC pointer (6). Distances wrap around, so
 * an index below the pointer comes after all others. */
enum { DISTANCE_SHIFT = 7, SPECULATIVE_SHIFT = 6, VC_DISTANCE_MASK = 63 };

static inline uint32_t compute_distance_key(const struct arbiter *arbiter, uint32_t other_arbiter)
{
    return (other_arbiter - arbiter->pointer) << DISTANCE_SHIFT;
}

static inline uint32_t set_key_priority(uint32_t key, uint32_t priority)
{
    return (key & ~PRIORITY_MASK) | priority;
}

static inline void submit_key(struct arbiter *arbiter, uint32_t key)
{
    arbiter->min_key = key < arbiter->min_key ? key : arbiter->min_key;
}

[[gnu::always_inline]] static inline size_t
run_specialized_iteration(const struct allocator *allocator, enum side side, bool has_priorities,
                          struct request *requests, size_t count, struct request *grants)
{
    struct arbiter *arbiters = allocator->arbiters;
    const uint32_t *vc_pointers = allocator->vc_pointers;
    const uint32_t first_mask = allocator->priority_masks[side];
    const uint32_t second_mask = allocator->priority_masks[!side];
    struct request *end = requests + count, *denied = requests;

    for (struct request *request = requests; request < end; request++) {
        struct arbiter *first = &arbiters[request->arbiters[side]];
        uint32_t requester = request->requester;
        uint32_t key = compute_distance_key(first, request->arbiters[!side]) |
                       ((requester - vc_pointers[request->arbiters[INPUT]]) & VC_DISTANCE_MASK);

        if (has_priorities) {
            key = set_key_priority(key, requester & first_mask) | (requester / SPECULATIVE)
                                                                      << SPECULATIVE_SHIFT;
        }
        request->key = key;
        submit_key(first, key);
    }
    for (struct request *request = requests; request < end; request++) {
        struct arbiter *second = &arbiters[request->arbiters[!side]];
        uint32_t key = compute_distance_key(second, request->arbiters[side]);
        uint32_t has_lost = arbiters[request->arbiters[side]].min_key < request->key;

        if (has_priorities) {
            key = set_key_priority(key, request->requester & second_mask);
        }
        key |= -has_lost;
        request->key = key;
        submit_key(second, key);
    }
    for (const struct request *request = requests; request < end; request++) {
        size_t has_lost = arbiters[request->arbiters[!side]].min_key < request->key;

        arbiters[request->arbiters[side]].min_key = NO_REQUEST;
        *grants = *denied = *request;
        denied += has_lost;
        grants += 1 - has_lost;
    }
    return (size_t)(end - denied);
}

/* Returns the number of grants, and moves the denied requests to the front of `requests`. The
 * caller must reset min_key in the second-side arbiter of each grant. */
static size_t run_iteration(const struct allocator *allocator, struct request *requests,
                            size_t count, struct request *grants)
{
    if (allocator->has_priorities) {
        return allocator->first_side == INPUT
                   ? run_specialized_iteration(allocator, INPUT, true, requests, count, grants)
                   : run_specialized_iteration(allocator, OUTPUT, true, requests, count, grants);
    }
    return allocator->first_side == INPUT
               ? run_specialized_iteration(allocator, INPUT, false, requests, count, grants)
               : run_specialized_iteration(allocator, OUTPUT, false, requests, count, grants);
}

/* Moves the requests that share an arbiter with `grants`, or with an earlier grant of this call, to
 * the front. Returns their number. */
static size_t partition_blocked_requests(const struct allocator *allocator,
                                         const struct request *grants, size_t grant_count,
                                         struct request *requests, size_t count)
{
    uint64_t *last_calls = allocator->last_grant_calls, call = allocator->call_count;
    size_t blocked_count = 0;

    for (const struct request *grant = grants; grant < grants + grant_count; grant++) {
        last_calls[grant->arbiters[INPUT]] = last_calls[grant->arbiters[OUTPUT]] = call;
    }
    for (size_t i = 0; i < count; i++) {
        struct request request = requests[i];

        requests[i] = requests[blocked_count];
        requests[blocked_count] = request;
        blocked_count += (size_t)((last_calls[request.arbiters[INPUT]] == call) |
                                  (last_calls[request.arbiters[OUTPUT]] == call));
    }
    return blocked_count;
}

/* `count` and `grant_count` include the first iteration's grants, and so does the result. */
[[gnu::noinline]] static size_t run_later_iterations(struct allocator *allocator,
                                                     struct request *requests, size_t count,
                                                     struct request *grants, size_t grant_count)
{
    size_t old_count = 0; /* the grants before the last iteration */

    allocator->call_count++;
    for (uint32_t i = 1; i < allocator->iteration_count && old_count < grant_count; i++) {
        size_t blocked_count = partition_blocked_requests(
            allocator, grants + old_count, grant_count - old_count, requests, count - grant_count);

        old_count = grant_count;
        grant_count += run_iteration(allocator, requests + blocked_count,
                                     count - grant_count - blocked_count, grants + grant_count);
        for (const struct request *grant = grants + old_count; grant < grants + grant_count;
             grant++) {
            allocator->vc_pointers[grant->arbiters[INPUT]] = grant->requester + 1;
            allocator->arbiters[grant->arbiters[!allocator->first_side]].min_key = NO_REQUEST;
        }
    }
    return grant_count;
}

size_t allocate_requests(struct allocator *allocator, struct request *requests,
                         size_t *request_count, struct request *grants)
{
    struct arbiter *arbiters = allocator->arbiters;
    uint32_t *vc_pointers = allocator->vc_pointers;
    size_t grant_count = run_iteration(allocator, requests, *request_count, grants);

    assert(grant_count > 0 || *request_count == 0);
    for (const struct request *grant = grants; grant < grants + grant_count; grant++) {
        uint32_t input = grant->arbiters[INPUT], output = grant->arbiters[OUTPUT];

        vc_pointers[input] = grant->requester + 1;
        arbiters[input] = (struct arbiter){output + 1, NO_REQUEST};
        arbiters[output] = (struct arbiter){input + 1, NO_REQUEST};
    }
    if (allocator->iteration_count > 1 && grant_count < *request_count) {
        grant_count =
            run_later_iterations(allocator, requests, *request_count, grants, grant_count);
    }
    *request_count -= grant_count;
    return grant_count;
}
