/* TACOS (Won et al., MICRO 2024): a randomized greedy all-gather. Whenever a link is idle, it sends
 * a random chunk that its source has and that is not yet scheduled to reach its destination. If
 * there is none, it takes over a chunk that a slower link would deliver later. No chunk reaches a
 * member twice, or returns to its owner.
 *
 * Sets of chunks are bitmaps, so a match costs a few words. Time is quantized to 1/16 of the
 * fastest link's time for one chunk, which bounds the number of decision times. */
#include "collectives/common/greedy.h"

#include <desim/indices.h>
#include <math.h>

constexpr int FASTEST_LINK_TICKS = 16;
constexpr double MAX_LINK_TICKS = 1e9;

struct link_state {
    struct arc arc;
    uint32_t chunk; /* in flight, or DS_NONE */
    uint32_t step;  /* in which `chunk` was sent */
    uint64_t ticks; /* to send one chunk */
    uint64_t arrival_time;
};

struct matcher {
    struct forest *forest;
    ds_random random;
    uint32_t word_count;             /* in a set of chunks */
    uint64_t *received, *unassigned; /* sets by member: chunks it has; chunks no link sends it */
    uint32_t *missing_counts;        /* by member: the chunks that have not arrived */
    struct link_state *links;        /* by destination */
    uint32_t *first_links;           /* by member, and one past the last: an index into `links` */
    struct link_state **idle_links;  /* scratch space */
    uint32_t *prefix_counts;         /* scratch space, by word */
    uint64_t max_ticks;              /* of the slowest link */
    uint32_t step;
};

static double compute_chunk_time(const struct forest *forest, const struct arc *arc)
{
    const ds_network_model *model = forest->collective->network;
    double bytes = (double)ds_wire_bytes(model, ds_max(forest->piece_bytes, 1));

    return bytes / forest->fabric->links.items[arc->link].bandwidth * DS_SECOND +
           (double)ds_path_delay(model, &arc->link, 1);
}

static void init_links(struct matcher *matcher)
{
    const struct forest *forest = matcher->forest;
    ds_adjacency incoming =
        DS_GROUP_BY(forest->ctx, &forest->arcs, struct arc, to, forest->member_count);
    double min_time = INFINITY;

    matcher->links = DS_NEW(forest->ctx, struct link_state, forest->arcs.count);
    matcher->idle_links = DS_NEW(forest->ctx, struct link_state *, forest->arcs.count);
    matcher->first_links = incoming.first;
    for (size_t i = 0; i < forest->arcs.count; i++) {
        min_time = fmin(min_time, compute_chunk_time(forest, &forest->arcs.items[i]));
    }
    for (size_t i = 0; i < forest->arcs.count; i++) {
        const struct arc *arc = &forest->arcs.items[incoming.ids[i]];
        double ticks = FASTEST_LINK_TICKS * compute_chunk_time(forest, arc) / min_time;

        matcher->links[i] = (struct link_state){
            .arc = *arc, .chunk = DS_NONE, .ticks = (uint64_t)llround(fmin(ticks, MAX_LINK_TICKS))};
        matcher->max_ticks = ds_max(matcher->max_ticks, matcher->links[i].ticks);
    }
    ds_free(forest->ctx, incoming.ids);
}

static uint64_t *get_set(const struct matcher *matcher, uint64_t *sets, uint32_t member)
{
    return sets + (size_t)member * matcher->word_count;
}

static uint64_t get_chunk_bit(uint32_t chunk)
{
    return UINT64_C(1) << chunk % 64;
}

static void init_chunk_sets(struct matcher *matcher)
{
    ds_context *ctx = matcher->forest->ctx;
    uint32_t member_count = matcher->forest->member_count;
    uint32_t own_count = matcher->forest->trees_per_root;

    matcher->word_count = (uint32_t)ds_ceil_div((uint64_t)member_count * own_count, 64);
    matcher->received = DS_NEW(ctx, uint64_t, (size_t)member_count * matcher->word_count);
    matcher->unassigned = DS_NEW(ctx, uint64_t, (size_t)member_count * matcher->word_count);
    matcher->prefix_counts = DS_NEW(ctx, uint32_t, matcher->word_count);
    matcher->missing_counts = DS_NEW(ctx, uint32_t, member_count);
    for (uint32_t member = 0; member < member_count; member++) {
        uint64_t *received = get_set(matcher, matcher->received, member);

        for (uint32_t chunk = member * own_count; chunk < (member + 1) * own_count; chunk++) {
            received[chunk / 64] |= get_chunk_bit(chunk);
        }
        for (uint32_t word = 0; word < matcher->word_count; word++) {
            get_set(matcher, matcher->unassigned, member)[word] = ~received[word];
        }
        matcher->missing_counts[member] = (member_count - 1) * own_count;
    }
}

/* Only for speed: the builtin is a library call unless the target has a popcount instruction. */
static uint32_t count_bits(uint64_t bits)
{
    bits -= bits >> 1 & UINT64_C(0x5555555555555555);
    bits = (bits & UINT64_C(0x3333333333333333)) + (bits >> 2 & UINT64_C(0x3333333333333333));
    bits = (bits + (bits >> 4)) & UINT64_C(0x0f0f0f0f0f0f0f0f);
    return (uint32_t)(bits * UINT64_C(0x0101010101010101) >> 56);
}

/* Draws uniformly from the intersection of two sets; DS_NONE if it is empty. Taking the first chunk
 * after a random index would be faster, but makes schedules up to 15% slower. */
static uint32_t draw_chunk(struct matcher *matcher, const uint64_t *available,
                           const uint64_t *needed)
{
    uint32_t *prefix_counts = matcher->prefix_counts;
    uint32_t word_count = matcher->word_count;
    uint32_t total = 0;
    uint32_t word = 0;

    for (uint32_t i = 0; i < word_count; i++) {
        prefix_counts[i] = total;
        total += count_bits(available[i] & needed[i]);
    }
    if (total == 0) {
        return DS_NONE;
    }
    uint32_t index = ds_random_below(&matcher->random, total);

    for (uint32_t i = 1; i < word_count; i++) {
        word += prefix_counts[i] <= index; /* Only for speed: no branch. */
    }
    uint64_t bits = available[word] & needed[word];

    for (uint32_t skipped = prefix_counts[word]; skipped < index; skipped++) {
        bits &= bits - 1;
    }
    return word * 64 + (uint32_t)__builtin_ctzll(bits);
}

/* Lists the idle links into `member`, fastest first, by insertion sort from a random start. */
static uint32_t list_idle_links(struct matcher *matcher, uint32_t member)
{
    struct link_state **idle_links = matcher->idle_links;
    uint32_t link_count = matcher->first_links[member + 1] - matcher->first_links[member];
    uint32_t offset = ds_random_below(&matcher->random, link_count);
    uint32_t idle_count = 0;

    for (uint32_t i = 0; i < link_count; i++) {
        struct link_state *link = &matcher->links[matcher->first_links[member] + offset];

        if (link->chunk == DS_NONE) {
            uint32_t index = idle_count++;

            for (; index > 0 && idle_links[index - 1]->ticks > link->ticks; index--) {
                idle_links[index] = idle_links[index - 1];
            }
            idle_links[index] = link;
        }
        offset = offset + 1 < link_count ? offset + 1 : 0;
    }
    return idle_count;
}

/* Of the transfers that `link` could deliver earlier, cancels the one that would arrive last.
 * Returns its chunk, or DS_NONE. */
static uint32_t take_over_chunk(struct matcher *matcher, const struct link_state *link,
                                uint64_t now)
{
    const uint64_t *available = get_set(matcher, matcher->received, link->arc.from);
    uint32_t dst = link->arc.to;
    struct link_state *latest = nullptr;
    uint64_t latest_time = now + link->ticks;

    for (uint32_t i = matcher->first_links[dst]; i < matcher->first_links[dst + 1]; i++) {
        struct link_state *other = &matcher->links[i];

        if (other->chunk != DS_NONE && other->arrival_time > latest_time &&
            (available[other->chunk / 64] & get_chunk_bit(other->chunk))) {
            latest = other;
            latest_time = other->arrival_time;
        }
    }
    if (!latest) {
        return DS_NONE;
    }
    uint32_t chunk = latest->chunk;

    latest->chunk = DS_NONE;
    return chunk;
}

static void match_idle_links(struct matcher *matcher, uint32_t member, uint64_t now)
{
    uint64_t *needed = get_set(matcher, matcher->unassigned, member);
    uint32_t idle_count = list_idle_links(matcher, member);

    for (uint32_t i = 0; i < idle_count; i++) {
        struct link_state *link = matcher->idle_links[i];
        uint32_t chunk =
            draw_chunk(matcher, get_set(matcher, matcher->received, link->arc.from), needed);

        if (chunk == DS_NONE && link->ticks < matcher->max_ticks) {
            chunk = take_over_chunk(matcher, link, now);
        }
        if (chunk != DS_NONE) {
            needed[chunk / 64] &= ~get_chunk_bit(chunk);
            link->chunk = chunk;
            link->step = matcher->step;
            link->arrival_time = now + link->ticks;
        }
    }
}

/* Delivers the chunks that arrive next, and returns their time; DS_NEVER if none is in flight. */
static uint64_t deliver_next_chunks(struct matcher *matcher)
{
    struct link_state *end = matcher->links + matcher->forest->arcs.count;
    uint64_t now = DS_NEVER;

    for (const struct link_state *link = matcher->links; link < end; link++) {
        now = ds_min(now, link->chunk == DS_NONE ? DS_NEVER : link->arrival_time);
    }
    for (struct link_state *link = matcher->links; link < end; link++) {
        if (link->chunk != DS_NONE && link->arrival_time == now) {
            uint64_t *received = get_set(matcher, matcher->received, link->arc.to);

            assert(!(received[link->chunk / 64] & get_chunk_bit(link->chunk)));
            received[link->chunk / 64] |= get_chunk_bit(link->chunk);
            matcher->missing_counts[link->arc.to]--;
            add_branch(matcher->forest, link->chunk, &link->arc, link->step);
            link->chunk = DS_NONE;
        }
    }
    return now;
}

static void build_forest(struct forest *forest)
{
    struct matcher matcher = {.forest = forest, .random = ds_random_stream(forest->ctx, 0)};

    init_links(&matcher);
    init_chunk_sets(&matcher);
    for (uint64_t now = 0; now != DS_NEVER; now = deliver_next_chunks(&matcher)) {
        matcher.step++;
        for (uint32_t member = 0; member < forest->member_count; member++) {
            if (matcher.missing_counts[member] > 0) {
                match_idle_links(&matcher, member, now);
            }
        }
    }
    FREE_ALL(forest->ctx, matcher.received, matcher.unassigned, matcher.missing_counts,
             matcher.links, matcher.first_links, matcher.idle_links, matcher.prefix_counts);
}

static bool tacos_plan(ds_context *ctx, void *state, ds_schedule *schedule)
{
    return plan_forest(ctx, schedule, state, build_forest);
}

static bool tacos_supports(ds_context *ctx, void *state, const ds_collective *collective,
                           ds_error *error)
{
    return can_plan_forest(ctx, collective, ((const struct forest_options *)state)->chunks, error);
}

static ds_algorithm_traits tacos_get_traits(ds_context *, void *, const ds_collective *)
{
    return (ds_algorithm_traits){.tunables = {{.name = "chunks", .kind = DS_TUNE_CHUNK_COUNT}},
                                 .max_group_size = MAX_AUTOTUNED_FOREST_MEMBERS};
}

static const ds_field fields[] = {
    DS_COUNT(struct forest_options, chunks, "4", "Chunks into which each rank's shard is split",
             .min = 1, .max = 4096),
    DS_FIELDS(struct forest_options, trees, ds_tree_fields),
    DS_BOOL(struct forest_options, time_synthesis, "false",
            "Print the wall-clock time of the synthesis as a note"),
    DS_END,
};

static const ds_algorithm_calls calls = {
    .plan = tacos_plan, .supports = tacos_supports, .get_traits = tacos_get_traits};

DS_ALGORITHM_WITH_CALLS(
    tacos, struct forest_options, calls, .fields = fields,
    .summary = "TACOS: idle links matched at random to chunks that their destination lacks");
