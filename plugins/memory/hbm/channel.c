/* Queueing, command scheduling and refresh in one DRAM channel; see channel.h. */
#include "channel.h"
#include <assert.h>

/* After this many accesses to the open row, an older access to another row may close it. */
constexpr uint32_t ROW_HIT_CAP = 4;
/* With more buffered writes than this, empty command queues start a write drain. */
constexpr uint32_t WRITE_DRAIN_THRESHOLD = 8;
constexpr uint32_t NOT_READY = MAX_BANKS;

struct bank_command {
    uint32_t bank_index; /* DS_NONE if no command is ready */
    enum command command;
};

static uint64_t get_bank_bit(uint32_t bank_index)
{
    return UINT64_C(1) << bank_index;
}

static void set_bank_bit(uint64_t *mask, uint32_t bank_index, bool value)
{
    *mask = (*mask & ~get_bank_bit(bank_index)) | (uint64_t)value << bank_index;
}

static bool is_column_command(enum command command)
{
    return command == READ || command == WRITE;
}

static void append_access(struct access_list *list, struct access *access)
{
    access->next = nullptr;
    *list->tail = access;
    list->tail = &access->next;
}

static struct access *unlink_access(struct access_list *list, struct access **link)
{
    struct access *access = *link;

    *link = access->next;
    if (!access->next) {
        list->tail = link;
    }
    return access;
}

void init_channel(ds_context *ctx, struct channel *channel, const struct channel_config *config)
{
    size_t capacity = (size_t)2 * config->queue + (size_t)config->banks * config->bank_queue;
    struct access_list *read_lists = DS_NEW(ctx, struct access_list, config->banks);
    struct access_list *write_lists = DS_NEW(ctx, struct access_list, config->banks);

    *channel = (struct channel){
        .config = *config,
        .next_refresh = config->timing.trefi ? config->timing.trefi : DS_NEVER,
        .queues = {[READ].lists = read_lists, [WRITE].lists = write_lists},
        .free_list = DS_NEW(ctx, struct access, capacity),
        .banks = DS_NEW(ctx, struct bank, config->banks),
        .ready.group_shift = count_trailing_zeros(config->banks / config->bank_groups),
    };
    for (size_t i = 0; i + 1 < capacity; i++) {
        channel->free_list[i].next = &channel->free_list[i + 1];
    }
    for (uint32_t i = 0; i < config->banks; i++) {
        read_lists[i].tail = &read_lists[i].head;
        write_lists[i].tail = &write_lists[i].head;
        channel->banks[i].queue.tail = &channel->banks[i].queue.head;
    }
}

uint64_t count_active_cycles(const struct channel *channel)
{
    return channel->past_active_cycles +
           (channel->open_banks ? channel->cycle - channel->active_since : 0);
}

/* ---- Commands ---- */

static inline void update_pending_commands(struct channel *channel, uint32_t bank_index)
{
    const struct bank *bank = &channel->banks[bank_index];
    const struct access *oldest = bank->queue.head;
    bool is_open = channel->open_banks & get_bank_bit(bank_index);
    bool can_close =
        bank->hit_counts[READ] + bank->hit_counts[WRITE] == 0 || bank->served_count >= ROW_HIT_CAP;

    set_bank_bit(&channel->pending_banks[ACTIVATE], bank_index, oldest && !is_open);
    set_bank_bit(&channel->pending_banks[PRECHARGE], bank_index,
                 oldest && is_open && oldest->row != bank->open_row && can_close);
    set_bank_bit(&channel->pending_banks[READ], bank_index, bank->hit_counts[READ] > 0);
    set_bank_bit(&channel->pending_banks[WRITE], bank_index, bank->hit_counts[WRITE] > 0);
}

/* Opens the row of the bank's oldest access. */
static void open_row(struct channel *channel, uint32_t bank_index)
{
    struct bank *bank = &channel->banks[bank_index];

    assert(!(channel->open_banks & get_bank_bit(bank_index)));
    if (!channel->open_banks) {
        channel->active_since = channel->cycle;
    }
    channel->open_banks |= get_bank_bit(bank_index);
    bank->open_row = bank->queue.head->row;
    for (const struct access *access = bank->queue.head; access; access = access->next) {
        if (access->row == bank->open_row) {
            bank->hit_counts[access->command]++;
        }
    }
}

static void close_row(struct channel *channel, uint32_t bank_index)
{
    struct bank *bank = &channel->banks[bank_index];

    assert(channel->open_banks & get_bank_bit(bank_index));
    bank->hit_counts[READ] = bank->hit_counts[WRITE] = bank->served_count = 0;
    channel->open_banks &= ~get_bank_bit(bank_index);
    if (!channel->open_banks) {
        channel->past_active_cycles += channel->cycle - channel->active_since;
    }
}

/* Removes from the bank's queue the oldest access that hits the open row with `command`. */
static const struct access *serve_row_hit(struct channel *channel, uint32_t bank_index,
                                          enum command command)
{
    struct bank *bank = &channel->banks[bank_index];
    struct access **link = &bank->queue.head;

    assert(bank->hit_counts[command] > 0);
    while ((*link)->row != bank->open_row || (*link)->command != command) {
        link = &(*link)->next;
    }
    struct access *access = unlink_access(&bank->queue, link);
    access->next = channel->free_list;
    channel->free_list = access;
    channel->full_banks &= ~get_bank_bit(bank_index);
    channel->queued_count--;
    if (bank->served_count > 0) {
        channel->row_hit_count++;
    }
    bank->queue_length--;
    bank->hit_counts[command]--;
    bank->served_count++;
    return access;
}

/* Returns the access that a column command serves, and nullptr for a row command. */
static const struct access *issue_command(struct channel *channel, uint32_t bank_index,
                                          enum command command)
{
    const struct timing *timing = &channel->config.timing;
    const struct access *access = nullptr;

    assert(get_ready_cycle(&channel->ready, command, bank_index) <= channel->cycle);
    channel->command_counts[command]++;
    if (command == ACTIVATE) {
        record_activate(&channel->ready, timing, bank_index, channel->cycle);
        open_row(channel, bank_index);
    } else if (command == PRECHARGE) {
        record_precharge(&channel->ready, timing, bank_index, channel->cycle);
        close_row(channel, bank_index);
    } else {
        record_column_command(&channel->ready, timing, command, bank_index, channel->cycle);
        access = serve_row_hit(channel, bank_index, command);
        if (timing->page == CLOSED_PAGE) {
            close_row(channel, bank_index);
        }
    }
    update_pending_commands(channel, bank_index);
    return access;
}

/* ---- Scheduling ---- */

/* Searches `banks` round-robin from `first_bank` for one in which `command` may issue now, and
 * returns its offset from `first_bank`, or NOT_READY. It also lowers channel->idle_until to a lower
 * bound on the cycle in which the command may issue in any of them. */
static inline uint32_t find_ready_bank(struct channel *channel, enum command command,
                                       uint64_t banks, uint32_t first_bank)
{
    if (!banks) {
        return NOT_READY;
    }
    if (channel->ready.channel[command] > channel->cycle) {
        channel->idle_until = ds_min(channel->idle_until, channel->ready.channel[command]);
        return NOT_READY;
    }
    uint64_t rotated_banks = banks >> first_bank | banks << (-first_bank % MAX_BANKS);

    for (; rotated_banks; rotated_banks &= rotated_banks - 1) {
        uint32_t offset = count_trailing_zeros(rotated_banks);
        uint64_t cycle =
            get_ready_cycle(&channel->ready, command, (first_bank + offset) % MAX_BANKS);

        channel->idle_until = ds_min(channel->idle_until, cycle);
        if (cycle <= channel->cycle) {
            return offset;
        }
    }
    return NOT_READY;
}

static const struct access *find_oldest_row_hit(const struct bank *bank)
{
    const struct access *access = bank->queue.head;

    while (access->row != bank->open_row) {
        access = access->next;
    }
    return access;
}

/* Selects the next bank in round-robin order that has a ready command. If it has several, that of
 * the oldest access is selected. */
static struct bank_command select_command(struct channel *channel)
{
    channel->idle_until = channel->next_refresh;

    const uint64_t *pending = channel->pending_banks;
    uint32_t first_bank = (channel->last_bank + 1) % MAX_BANKS;
    uint32_t activate_offset = find_ready_bank(channel, ACTIVATE, pending[ACTIVATE], first_bank);
    uint32_t precharge_offset = find_ready_bank(channel, PRECHARGE, pending[PRECHARGE], first_bank);
    uint32_t read_offset = find_ready_bank(channel, READ, pending[READ], first_bank);
    uint32_t write_offset = find_ready_bank(channel, WRITE, pending[WRITE], first_bank);
    uint64_t offset =
        ds_min(ds_min(activate_offset, precharge_offset), ds_min(read_offset, write_offset));

    if (offset == NOT_READY) {
        return (struct bank_command){.bank_index = DS_NONE};
    }
    uint32_t index = (uint32_t)(first_bank + offset) % MAX_BANKS;

    channel->last_bank = index;
    if (offset == activate_offset || offset == precharge_offset) {
        return (struct bank_command){index, offset == activate_offset ? ACTIVATE : PRECHARGE};
    }
    if (read_offset == write_offset) {
        return (struct bank_command){index, find_oldest_row_hit(&channel->banks[index])->command};
    }
    return (struct bank_command){index, offset == read_offset ? READ : WRITE};
}

/* With `dual_command`, a row command and a column command may issue in one cycle. The second
 * selection also updates channel->idle_until. Returns the access that was served, if any. */
static const struct access *schedule_commands(struct channel *channel)
{
    struct bank_command first = select_command(channel);

    if (first.bank_index == DS_NONE) {
        return nullptr;
    }
    const struct access *access = issue_command(channel, first.bank_index, first.command);
    if (!channel->config.dual_command) {
        return access;
    }
    struct bank_command second = select_command(channel);
    if (second.bank_index == DS_NONE ||
        is_column_command(second.command) == is_column_command(first.command)) {
        return access;
    }
    const struct access *second_access = issue_command(channel, second.bank_index, second.command);
    return access ? access : second_access;
}

/* Precharges at most one open bank. Once none is open, it issues the all-bank refresh. */
static void advance_refresh(struct channel *channel)
{
    if (channel->open_banks) {
        channel->idle_until = DS_NEVER;

        uint32_t bank_index = find_ready_bank(channel, PRECHARGE, channel->open_banks, 0);
        if (bank_index != NOT_READY) {
            issue_command(channel, bank_index, PRECHARGE);
        }
        return;
    }
    channel->idle_until = channel->ready.refresh;
    if (channel->ready.refresh <= channel->cycle) {
        record_refresh(&channel->ready, &channel->config.timing, channel->cycle);
        channel->refresh_count++;
        channel->next_refresh += channel->config.timing.trefi;
    }
}

/* ---- Transaction queues ---- */

void admit_access(struct channel *channel, uint32_t bank_index, uint64_t row, bool is_write,
                  uint32_t request_id)
{
    struct transaction_queue *queue = &channel->queues[get_queue_index(channel, is_write)];
    struct access *access = channel->free_list;

    assert(access && queue->count < channel->config.queue);
    channel->free_list = access->next;
    *access = (struct access){.row = row,
                              .sequence = channel->admission_count++,
                              .admission_cycle = channel->cycle,
                              .request_id = request_id,
                              .command = is_write ? WRITE : READ};
    append_access(&queue->lists[bank_index], access);
    queue->nonempty_banks |= get_bank_bit(bank_index);
    queue->count++;
    if (is_write || !(channel->full_banks & get_bank_bit(bank_index))) {
        channel->idle_until = 0;
    }
}

/* Returns the one of `banks` whose list in `queue` has the oldest access. */
static uint32_t find_oldest_bank(const struct transaction_queue *queue, uint64_t banks)
{
    uint32_t oldest = count_trailing_zeros(banks);

    for (banks &= banks - 1; banks; banks &= banks - 1) {
        uint32_t index = count_trailing_zeros(banks);

        if (queue->lists[index].head->sequence < queue->lists[oldest].head->sequence) {
            oldest = index;
        }
    }
    return oldest;
}

/* Moves the oldest access whose command queue is not full into that queue, if there is one. */
static void dispatch_transaction(struct channel *channel)
{
    uint32_t write_count = channel->queues[WRITE].count;

    if (channel->drain_count == 0 &&
        (write_count == channel->config.queue ||
         (write_count > WRITE_DRAIN_THRESHOLD && channel->queued_count == 0))) {
        channel->drain_count = write_count;
    }
    struct transaction_queue *queue = &channel->queues[channel->drain_count > 0 ? WRITE : READ];
    uint64_t eligible_banks = queue->nonempty_banks & ~channel->full_banks;
    if (!eligible_banks) {
        return;
    }
    uint32_t index = find_oldest_bank(queue, eligible_banks);
    struct access *access = unlink_access(&queue->lists[index], &queue->lists[index].head);
    set_bank_bit(&queue->nonempty_banks, index, queue->lists[index].head != nullptr);
    queue->count--;
    if (channel->drain_count > 0) {
        channel->drain_count--;
    }

    struct bank *bank = &channel->banks[index];
    append_access(&bank->queue, access);
    if ((channel->open_banks & get_bank_bit(index)) && access->row == bank->open_row) {
        bank->hit_counts[access->command]++;
    }
    bank->queue_length++;
    set_bank_bit(&channel->full_banks, index, bank->queue_length == channel->config.bank_queue);
    channel->queued_count++;
    update_pending_commands(channel, index);
    channel->idle_until = 0;
}

/* An idle channel with no open row refreshes on time, so all refreshes before `end_cycle` but the
 * last are counted and not simulated. */
static void skip_idle_refreshes(struct channel *channel, uint64_t end_cycle)
{
    if (channel->queued_count == 0 && !channel->open_banks &&
        channel->cycle < channel->next_refresh && channel->next_refresh < end_cycle &&
        channel->ready.refresh <= channel->next_refresh) {
        uint64_t count = (end_cycle - 1 - channel->next_refresh) / channel->config.timing.trefi;

        channel->refresh_count += count;
        channel->next_refresh += count * channel->config.timing.trefi;
        channel->idle_until = channel->next_refresh;
    }
}

const struct access *step_channel(struct channel *channel, uint64_t end_cycle)
{
    const struct access *access = nullptr;

    assert(channel->cycle < end_cycle);
    if (channel->idle_until > channel->cycle) {
        skip_idle_refreshes(channel, end_cycle);
        channel->cycle = ds_min(channel->idle_until, end_cycle);
        if (channel->cycle == end_cycle) {
            return nullptr;
        }
    }
    if (channel->cycle >= channel->next_refresh) {
        advance_refresh(channel);
    } else {
        access = schedule_commands(channel);
    }
    dispatch_transaction(channel);
    channel->cycle++;
    return access;
}
