/* The memory controller of one DRAM channel. Its caller steps it; it sends no events.
 *
 * An access waits in a transaction queue, moves to its bank's command queue, and leaves when its
 * column command issues. In each cycle the controller issues a command, and then moves one access.
 * Scheduling is round-robin over the banks, and FR-FCFS (first ready, first come, first served)
 * within a bank, so row-buffer hits go first. With a write buffer, writes have their own
 * transaction queue, which is drained in batches. Idle cycles are skipped. */
#ifndef HBM_CHANNEL_H
#define HBM_CHANNEL_H

#include "timing.h"
#include <desim/plugin.h>

struct channel_config {
    struct timing timing;
    uint32_t bank_groups, banks;
    uint32_t queue, bank_queue; /* depths of a transaction queue and of a command queue */
    bool write_buffer, dual_command;
};

struct access {
    struct access *next;
    uint64_t row;
    uint64_t sequence; /* in order of admission */
    uint64_t admission_cycle;
    uint32_t request_id;  /* opaque to the channel */
    enum command command; /* READ or WRITE */
};

struct access_list {
    struct access *head, **tail;
};

/* It is stored as a list for each bank, so that finding a movable access needs no scan. */
struct transaction_queue {
    uint32_t count;
    uint64_t nonempty_banks;
    struct access_list *lists;
};

struct bank {
    struct access_list queue; /* the command queue */
    uint32_t queue_length;
    uint32_t hit_counts[2]; /* queued accesses to the open row, by READ and WRITE */
    uint32_t served_count;  /* accesses since the row was activated */
    uint64_t open_row;
};

struct channel {
    struct channel_config config;
    uint64_t cycle;        /* the next to simulate */
    uint64_t idle_until;   /* nothing happens before this cycle, unless an access is admitted */
    uint64_t next_refresh; /* from this cycle until the refresh issues, only precharges may */
    uint64_t admission_count;
    uint64_t open_banks, full_banks;
    uint64_t pending_banks[COMMAND_COUNT]; /* by command: the banks that need it next */
    uint32_t last_bank;                    /* the round-robin pointer */
    uint32_t queued_count;                 /* accesses in all command queues */
    uint32_t drain_count;                  /* writes that must move before any read does */
    struct transaction_queue queues[2]; /* by READ and WRITE; without a write buffer, only READ */
    struct access *free_list;           /* preallocated for the capacity of all queues */
    struct bank *banks;
    uint64_t command_counts[COMMAND_COUNT], row_hit_count, refresh_count;
    uint64_t active_since, past_active_cycles; /* the channel is active while any row is open */
    struct ready_cycles ready;
};

void init_channel(ds_context *ctx, struct channel *channel, const struct channel_config *config);

static inline uint32_t count_trailing_zeros(uint64_t value)
{
    return (uint32_t)__builtin_ctzll(value);
}

static inline uint32_t get_queue_index(const struct channel *channel, bool is_write)
{
    return is_write && channel->config.write_buffer ? WRITE : READ;
}

static inline uint32_t count_free_entries(const struct channel *channel, bool is_write)
{
    return channel->config.queue - channel->queues[get_queue_index(channel, is_write)].count;
}

/* Appends an access to its transaction queue, which must have a free entry. */
void admit_access(struct channel *channel, uint32_t bank_index, uint64_t row, bool is_write,
                  uint32_t request_id);

/* Skips any idle cycles and simulates one cycle, but stops at `end_cycle`. Returns the access that
 * issued in cycle `channel->cycle - 1`, which is valid until the next admission; or nullptr. */
const struct access *step_channel(struct channel *channel, uint64_t end_cycle);

/* Returns the number of cycles so far in which any row was open. */
uint64_t count_active_cycles(const struct channel *channel);

#endif
