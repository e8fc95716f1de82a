/* The router's allocator against a textbook separable allocator that scans a request matrix. */
#include "plugins/routers/vc/allocator.h"

#include <criterion/criterion.h>
#include <desim/random.h>

enum {
    ROUTER_COUNT = 2,
    RADIX = 5,
    VC_COUNT = 4,
    PORT_COUNT = ROUTER_COUNT * RADIX, /* on each side */
    CYCLE_COUNT = 1000,
    NONE = -1,
};

struct reference_router {
    int pointers[2][RADIX]; /* by side */
    int vc_pointers[RADIX];
    /* By input and VC: the requested output or NONE, its priority level, and the result. */
    int outputs[RADIX][VC_COUNT];
    int levels[RADIX][VC_COUNT];
    bool is_granted[RADIX][VC_COUNT];
};

static int get_effective_level(const struct allocator *allocator, enum side side, int level)
{
    return allocator->priority_masks[side] ? level : 0;
}

/* Returns the VC that represents `input` in its request for `output`, or NONE. */
static int select_reference_vc(const struct reference_router *router,
                               const struct allocator *allocator, int input, int output)
{
    int best_vc = NONE, best_order = 0;

    for (int i = 0; i < VC_COUNT; i++) {
        int vc = (router->vc_pointers[input] + i) % VC_COUNT, level = router->levels[input][vc];
        bool is_speculative = (uint32_t)level << PRIORITY_SHIFT & SPECULATIVE;
        int order = 2 * get_effective_level(allocator, allocator->first_side, level) +
                    (is_speculative ? 1 : 0);

        if (router->outputs[input][vc] == output && (best_vc == NONE || order < best_order)) {
            best_vc = vc;
            best_order = order;
        }
    }
    return best_vc;
}

/* Lets each arbiter of `side` keep one entry of vcs[input][output], by priority and round-robin. */
static void run_reference_arbiters(const struct reference_router *router,
                                   const struct allocator *allocator, enum side side,
                                   int vcs[RADIX][RADIX])
{
    for (int arbiter = 0; arbiter < RADIX; arbiter++) {
        int *winner = nullptr, winner_level = 0;

        for (int i = 0; i < RADIX; i++) {
            int other = (router->pointers[side][arbiter] + i) % RADIX;
            int input = side == INPUT ? arbiter : other, output = side == INPUT ? other : arbiter;
            int *vc = &vcs[input][output];

            if (*vc == NONE) {
                continue;
            }
            int level = get_effective_level(allocator, side, router->levels[input][*vc]);

            if (winner && level >= winner_level) {
                *vc = NONE;
                continue;
            }
            if (winner) {
                *winner = NONE;
            }
            winner = vc;
            winner_level = level;
        }
    }
}

static void run_reference_allocator(struct reference_router *router,
                                    const struct allocator *allocator)
{
    bool is_matched[2][RADIX] = {};

    for (uint32_t iteration = 0; iteration < allocator->iteration_count; iteration++) {
        int vcs[RADIX][RADIX];

        for (int input = 0; input < RADIX; input++) {
            for (int output = 0; output < RADIX; output++) {
                vcs[input][output] = is_matched[INPUT][input] || is_matched[OUTPUT][output]
                                         ? NONE
                                         : select_reference_vc(router, allocator, input, output);
            }
        }
        run_reference_arbiters(router, allocator, allocator->first_side, vcs);
        run_reference_arbiters(router, allocator, !allocator->first_side, vcs);
        for (int i = 0; i < RADIX * RADIX; i++) {
            int input = i / RADIX, output = i % RADIX, vc = vcs[input][output];

            if (vc == NONE) {
                continue;
            }
            router->is_granted[input][vc] = true;
            is_matched[INPUT][input] = is_matched[OUTPUT][output] = true;
            router->vc_pointers[input] = (vc + 1) % VC_COUNT;
            if (iteration == 0) {
                router->pointers[INPUT][input] = (output + 1) % RADIX;
                router->pointers[OUTPUT][output] = (input + 1) % RADIX;
            }
        }
    }
}

/* Gives the references and `requests` the same random requests, the latter in a random order. */
static size_t generate_requests(struct reference_router *routers, bool has_priorities,
                                ds_random *random, struct request *requests)
{
    static const uint32_t levels[] = {0, 1, 7, SPECULATIVE >> PRIORITY_SHIFT};
    uint32_t load_percent = ds_random_below(random, 101), count = 0;

    for (uint32_t vc = 0; vc < PORT_COUNT * VC_COUNT; vc++) {
        uint32_t port = vc / VC_COUNT, input = port % RADIX;
        struct reference_router *router = &routers[port / RADIX];
        uint32_t output = ds_random_below(random, RADIX);
        uint32_t level = has_priorities ? levels[ds_random_below(random, 4)] : 0;
        bool is_requesting = ds_random_below(random, 100) < load_percent;

        router->outputs[input][vc % VC_COUNT] = is_requesting ? (int)output : NONE;
        router->levels[input][vc % VC_COUNT] = (int)level;
        router->is_granted[input][vc % VC_COUNT] = false;
        if (is_requesting) {
            uint32_t index = ds_random_below(random, count + 1);

            requests[count++] = requests[index];
            requests[index] = (struct request){{port, PORT_COUNT + port - input + output},
                                               .requester = vc | level << PRIORITY_SHIFT};
        }
    }
    return count;
}

static bool is_granted_by_reference(const struct reference_router *routers,
                                    const struct request *request)
{
    uint32_t vc = request->requester & ~PRIORITY_MASK, port = vc / VC_COUNT;

    return routers[port / RADIX].is_granted[port % RADIX][vc % VC_COUNT];
}

static void compare_with_reference(struct allocator allocator)
{
    struct arbiter arbiters[2 * PORT_COUNT];
    uint32_t vc_pointers[PORT_COUNT] = {};
    uint64_t last_grant_calls[2 * PORT_COUNT] = {};
    struct reference_router routers[ROUTER_COUNT] = {};
    ds_random random = {1};

    for (uint32_t port = 0; port < PORT_COUNT; port++) {
        arbiters[port] = (struct arbiter){PORT_COUNT + port / RADIX * RADIX, NO_REQUEST};
        arbiters[PORT_COUNT + port] = (struct arbiter){port / RADIX * RADIX, NO_REQUEST};
    }
    allocator.arbiters = arbiters;
    allocator.vc_pointers = vc_pointers;
    allocator.last_grant_calls = last_grant_calls;
    for (int cycle = 0; cycle < CYCLE_COUNT; cycle++) {
        struct request requests[PORT_COUNT * VC_COUNT] = {}, grants[PORT_COUNT + 1];
        size_t request_count =
            generate_requests(routers, allocator.has_priorities, &random, requests);
        size_t denied_count = request_count;
        size_t grant_count = allocate_requests(&allocator, requests, &denied_count, grants);
        bool is_matched[2 * PORT_COUNT] = {};

        for (int i = 0; i < ROUTER_COUNT; i++) {
            run_reference_allocator(&routers[i], &allocator);
        }
        cr_assert_eq(grant_count + denied_count, request_count);
        for (size_t i = 0; i < grant_count; i++) {
            const uint32_t *ends = grants[i].arbiters;

            cr_assert(!is_matched[ends[INPUT]] && !is_matched[ends[OUTPUT]], "not a matching");
            is_matched[ends[INPUT]] = is_matched[ends[OUTPUT]] = true;
            cr_assert(is_granted_by_reference(routers, &grants[i]), "cycle %d", cycle);
        }
        for (size_t i = 0; i < denied_count; i++) {
            const uint32_t *ends = requests[i].arbiters;

            cr_assert(!is_granted_by_reference(routers, &requests[i]), "cycle %d", cycle);
            if (allocator.iteration_count >= RADIX) {
                cr_assert(is_matched[ends[INPUT]] || is_matched[ends[OUTPUT]], "not maximal");
            }
        }
    }
}

static void compare_iteration_counts(struct allocator allocator)
{
    static const uint32_t iteration_counts[] = {1, 2, RADIX};

    for (size_t i = 0; i < 3; i++) {
        allocator.iteration_count = iteration_counts[i];
        compare_with_reference(allocator);
    }
}

Test(allocator, islip_equals_reference)
{
    compare_iteration_counts((struct allocator){.first_side = OUTPUT});
}

Test(allocator, input_first_equals_reference)
{
    compare_iteration_counts((struct allocator){.first_side = INPUT});
}

Test(allocator, islip_with_input_priorities_equals_reference)
{
    compare_iteration_counts((struct allocator){
        .first_side = OUTPUT, .has_priorities = true, .priority_masks = {[INPUT] = PRIORITY_MASK}});
}

Test(allocator, input_first_with_priorities_equals_reference)
{
    compare_iteration_counts((struct allocator){.first_side = INPUT,
                                                .has_priorities = true,
                                                .priority_masks = {PRIORITY_MASK, PRIORITY_MASK}});
}
