/* The flit network's timing wheel against a list of entries that is sorted by cycle. */
#include "fixture.h"
#include "plugins/networks/flit/timing_wheel.h"

enum { REGION_COUNT = 3, ENTRY_COUNT = 3000, MAX_PENDING_COUNT = 30 };

struct reference_entry {
    uint64_t cycle;
    uint32_t receiver, kind, id;
};

struct wheel_test {
    struct timing_wheel wheels[REGION_COUNT];
    struct reference_entry pending[MAX_PENDING_COUNT]; /* sorted by cycle */
    size_t pending_count;
    uint32_t receiver; /* the region that is advancing */
};

static void schedule_entry(struct wheel_test *test, uint32_t sender, struct reference_entry entry)
{
    size_t index = test->pending_count++;

    for (; index > 0 && test->pending[index - 1].cycle > entry.cycle; index--) {
        test->pending[index] = test->pending[index - 1];
    }
    test->pending[index] = entry;
    schedule_wheel_entry(&test->wheels[sender], entry.cycle,
                         get_bucket_index(entry.receiver, entry.kind), (ds_flit){0, entry.id});
}

/* Checks that each entry is pending and due, and removes it from the list. */
static void check_delivered_entries(void *state, ds_flit_kind kind, const ds_flit *flits,
                                    size_t count)
{
    struct wheel_test *test = state;

    for (size_t i = 0; i < count; i++) {
        size_t index = 0;

        while (index < test->pending_count && test->pending[index].id != flits[i].packet) {
            index++;
        }
        cr_assert_lt(index, test->pending_count);
        cr_assert_eq(test->pending[index].cycle, test->wheels[test->receiver].cycle);
        cr_assert_eq(test->pending[index].receiver, test->receiver);
        cr_assert_eq(test->pending[index].kind, kind);
        for (test->pending_count--; index < test->pending_count; index++) {
            test->pending[index] = test->pending[index + 1];
        }
    }
}

static void advance_all_wheels(struct wheel_test *test, bool has_overflow)
{
    uint64_t cycle = DS_NEVER;

    for (uint32_t i = 0; i < REGION_COUNT; i++) {
        cycle = ds_min(cycle, find_next_wheel_cycle(&test->wheels[i], test->wheels[i].cycle + 1));
    }
    cr_assert_gt(cycle, test->wheels[0].cycle);
    /* Only the overflow list needs cycles in which nothing is due. */
    cr_assert(has_overflow ? cycle <= test->pending[0].cycle : cycle == test->pending[0].cycle);
    for (test->receiver = 0; test->receiver < REGION_COUNT; test->receiver++) {
        advance_timing_wheel(&test->wheels[test->receiver], cycle, check_delivered_entries, test);
    }
    cr_assert(test->pending_count == 0 || test->pending[0].cycle > cycle);
}

static void compare_with_sorted_list(uint32_t slot_count, uint32_t max_delay, bool shares_buckets)
{
    AUTO_FIXTURE struct fixture fixture = create_fixture(nullptr);
    struct wheel_test test = {};
    struct timing_wheel *wheels = test.wheels;
    ds_random random = {1};

    for (uint32_t i = 0; i < REGION_COUNT; i++) {
        init_timing_wheel(fixture.ctx, &wheels[i], i, REGION_COUNT, slot_count,
                          shares_buckets && i > 0 ? &wheels[0] : nullptr);
    }
    for (uint32_t i = 0; i < REGION_COUNT * REGION_COUNT; i++) {
        connect_timing_wheels(&wheels[i / REGION_COUNT], &wheels[i % REGION_COUNT]);
    }
    for (uint32_t id = 0; id < ENTRY_COUNT; id++) {
        uint64_t delay = 1 + ds_random_below(&random, max_delay);
        uint32_t sender = ds_random_below(&random, REGION_COUNT);
        uint32_t receiver = ds_random_below(&random, REGION_COUNT);
        uint32_t kind = ds_random_below(&random, SOURCE_TIMER + 1);
        uint32_t max_pending_count = id / 100 % MAX_PENDING_COUNT;

        schedule_entry(&test, sender,
                       (struct reference_entry){wheels[0].cycle + delay, receiver, kind, id});
        while (test.pending_count > max_pending_count) {
            advance_all_wheels(&test, max_delay >= slot_count);
        }
    }
    while (test.pending_count > 0) {
        advance_all_wheels(&test, max_delay >= slot_count);
    }
    for (uint32_t i = 0; i < REGION_COUNT; i++) {
        cr_assert_eq(find_next_wheel_cycle(&wheels[i], wheels[i].cycle + 1), DS_NEVER);
        destroy_timing_wheel(&wheels[i]);
    }
}

Test(flit_timing_wheel, delivers_each_entry_in_its_cycle)
{
    compare_with_sorted_list(8, 7, false);
    compare_with_sorted_list(MAX_SLOT_COUNT, MAX_SLOT_COUNT - 1, false);
}

Test(flit_timing_wheel, delivers_overflow_entries_in_their_cycle)
{
    compare_with_sorted_list(MAX_SLOT_COUNT, 2 * MAX_SLOT_COUNT, false);
    compare_with_sorted_list(MAX_SLOT_COUNT, 1000000, false);
}

Test(flit_timing_wheel, separates_regions_that_share_buckets)
{
    compare_with_sorted_list(2, 1, true);
    compare_with_sorted_list(MAX_SLOT_COUNT, 4 * MAX_SLOT_COUNT, true);
}
