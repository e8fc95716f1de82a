/* The processor-sharing queue and the connection queues, against unsorted lists. */
#include "fixture.h"
#include "plugins/common/connection_queue.h"
#include "plugins/networks/packet/fair_queue.h"

#include <math.h>

enum { JOB_COUNT = 300, ENTRY_COUNT = 600, OPERATION_COUNT = 8000 };

struct reference_job {
    ds_time arrival_time;
    double work_ps, finish_ps;
};

/* Fills finish_ps by stepping from one arrival or finish to the next. `jobs` are in arrival order.
 */
static void simulate_processor_sharing(struct reference_job *jobs)
{
    double remaining_ps[JOB_COUNT] = {};
    double now_ps = 0;
    uint32_t arrived_count = 0;
    uint32_t active_count = 0;

    while (arrived_count < JOB_COUNT || active_count > 0) {
        double arrival_ps =
            arrived_count < JOB_COUNT ? (double)jobs[arrived_count].arrival_time : INFINITY;
        double step_ps = arrival_ps - now_ps;
        const double sharing_count = active_count;

        for (uint32_t i = 0; i < arrived_count; i++) {
            if (jobs[i].finish_ps == 0) {
                step_ps = fmin(step_ps, remaining_ps[i] * sharing_count);
            }
        }
        now_ps += step_ps;
        for (uint32_t i = 0; i < arrived_count; i++) {
            if (jobs[i].finish_ps == 0) {
                remaining_ps[i] -= step_ps / sharing_count;
                if (remaining_ps[i] < 1e-6) {
                    jobs[i].finish_ps = now_ps;
                    active_count--;
                }
            }
        }
        if (now_ps > arrival_ps - 1e-6) {
            remaining_ps[arrived_count] = jobs[arrived_count].work_ps;
            arrived_count++;
            active_count++;
        }
    }
}

/* Serves the queue until `end_time`, and checks each finish. Returns the number of finished jobs.
 */
static uint32_t serve_until(struct fair_queue *queue, const struct reference_job *jobs,
                            ds_time end_time)
{
    uint32_t finished_count = 0;
    struct visit visit;

    while (fair_queue_count_jobs(queue) > 0) {
        ds_time now = ds_min(fair_queue_get_next_finish(queue), end_time);

        if (!fair_queue_pop_finished(queue, now, &visit)) {
            cr_assert_eq(now, end_time);
            break;
        }
        cr_assert_float_eq((double)now, jobs[visit.train_id].finish_ps, 2);
        finished_count++;
    }
    return finished_count;
}

Test(fair_queue, finish_times_match_processor_sharing)
{
    AUTO_FIXTURE struct fixture fixture = create_fixture(nullptr);
    struct reference_job jobs[JOB_COUNT];
    struct fair_queue queue = {};
    ds_random random = {1};
    ds_time now = 0;
    uint32_t finished_count = 0;

    for (uint32_t i = 0; i < JOB_COUNT; i++) {
        now += ds_random_below(&random, i % 100 < 70 ? 10000 : 200000);
        jobs[i] = (struct reference_job){.arrival_time = now,
                                         .work_ps = 5000.0 * (1 + ds_random_below(&random, 6))};
    }
    simulate_processor_sharing(jobs);
    for (uint32_t i = 0; i < JOB_COUNT; i++) {
        finished_count += serve_until(&queue, jobs, jobs[i].arrival_time);
        if (fair_queue_count_jobs(&queue) == 0) {
            fair_queue_reset(&queue, jobs[i].arrival_time);
        }
        fair_queue_push(fixture.ctx, &queue, (struct visit){.train_id = i}, jobs[i].work_ps);
    }
    cr_assert_eq(finished_count + serve_until(&queue, jobs, DS_NEVER), JOB_COUNT);
}

Test(fair_queue, equal_finish_times_are_served_in_start_order)
{
    AUTO_FIXTURE struct fixture fixture = create_fixture(nullptr);
    const double work_ps[] = {30, 10, 20, 10, 30, 20, 10};
    const uint32_t expected_order[] = {1, 3, 6, 2, 5, 0, 4};
    struct fair_queue queue = {};
    struct visit visit;

    for (uint32_t i = 0; i < 7; i++) {
        fair_queue_push(fixture.ctx, &queue, (struct visit){.train_id = i}, work_ps[i]);
    }
    for (uint32_t i = 0; i < 7; i++) {
        cr_assert(fair_queue_pop_finished(&queue, 1000, &visit));
        cr_assert_eq(visit.train_id, expected_order[i]);
    }
}

struct reference_entry {
    connection_key key;
    uint32_t sequence; /* the order of enqueueing, from 1; 0 if the id is unused */
};

/* Returns the oldest entry in the queue of `key`, or DS_NONE. */
static uint32_t find_oldest_entry(const struct reference_entry *entries, connection_key key)
{
    uint32_t oldest_id = DS_NONE;

    for (uint32_t id = 0; key.connection != 0 && id < ENTRY_COUNT; id++) {
        if (entries[id].sequence > 0 && entries[id].key.connection == key.connection &&
            entries[id].key.link == key.link && entries[id].key.dst == key.dst &&
            (oldest_id == DS_NONE || entries[id].sequence < entries[oldest_id].sequence)) {
            oldest_id = id;
        }
    }
    return oldest_id;
}

/* The range of ids grows gradually, so the hash table is resized while it holds queues. */
Test(connection_queue, each_key_is_a_fifo_queue)
{
    AUTO_FIXTURE struct fixture fixture = create_fixture(nullptr);
    struct reference_entry entries[ENTRY_COUNT] = {};
    connection_queues queues = {};
    ds_random random = {1};

    for (uint32_t sequence = 1; sequence <= OPERATION_COUNT; sequence++) {
        uint32_t id = ds_random_below(&random, (uint32_t)ds_min(1 + sequence / 8, ENTRY_COUNT));
        connection_key key = entries[id].key;

        if (entries[id].sequence == 0) {
            key.connection = ds_random_below(&random, 5);
            key.link = ds_random_below(&random, 6);
            key.dst = 16 * ds_random_below(&random, 8);
            cr_assert_eq(connection_enqueue(fixture.ctx, &queues, id, key),
                         find_oldest_entry(entries, key) == DS_NONE);
            entries[id] = (struct reference_entry){key, sequence};
        } else {
            id = key.connection != 0 ? find_oldest_entry(entries, key) : id;
            entries[id].sequence = 0;
            cr_assert_eq(connection_dequeue(&queues, id), find_oldest_entry(entries, key));
        }
    }
}
