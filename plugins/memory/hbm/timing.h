/* The timing constraints between the commands of one DRAM channel, with JEDEC's parameter names.
 * All times are cycles of the memory clock. The minimum intervals are:
 *
 *   activate -> activate   tRAS + tRP in one bank, else tRRD; at most four in any tFAW
 *   activate -> read/write tRCD             activate -> precharge   tRAS
 *   read -> read           burst            write -> write          burst
 *   read -> write          CL + burst - CWL + tRTRS
 *   write -> read          CWL + burst + tWTR
 *   read -> precharge      tRTP             write -> precharge      CWL + burst + tWR
 *   precharge -> activate or refresh  tRP   refresh -> activate     tRFC
 *
 * Under the closed-page policy each read and write has auto-precharge. After such a read, the next
 * activate also waits for the burst. */
#ifndef HBM_TIMING_H
#define HBM_TIMING_H

#include <desim/units.h>

constexpr int MAX_BANKS = 64; /* a set of banks is a 64-bit mask */

/* Two column commands, and two row commands. */
enum command { READ, WRITE, ACTIVATE, PRECHARGE };
constexpr int COMMAND_COUNT = 4;

enum page_policy { OPEN_PAGE, CLOSED_PAGE };

struct timing {
    enum page_policy page;
    uint32_t burst, cl, cwl, trcd, trp, tras, twr, trtp, trtrs, tfaw, trfc, trefi;
    uint32_t trrd_s, trrd_l, twtr_s, twtr_l; /* _s: between bank groups; _l: within one */
};

/* The earliest cycle at which each command may issue, by the scope of the constraint. */
struct ready_cycles {
    uint64_t channel[COMMAND_COUNT];
    uint64_t refresh;
    uint64_t faw_expiry[4]; /* ring buffer: when each of the last four activates leaves tFAW */
    uint32_t faw_index;     /* of the oldest */
    uint32_t group_shift;   /* bank >> group_shift is its bank group */
    struct {
        uint64_t activate, read;
    } groups[MAX_BANKS];
    struct {
        uint64_t activate, precharge, column;
    } banks[MAX_BANKS];
};

static inline uint64_t get_ready_cycle(const struct ready_cycles *ready, enum command command,
                                       uint32_t bank)
{
    uint32_t group = bank >> ready->group_shift;
    uint64_t cycle = ready->channel[command];

    switch (command) {
    case ACTIVATE:
        return ds_max(ds_max(ready->banks[bank].activate, ready->groups[group].activate), cycle);
    case PRECHARGE:
        return ready->banks[bank].precharge;
    case READ:
        return ds_max(ds_max(ready->banks[bank].column, ready->groups[group].read), cycle);
    default:
        return ds_max(ready->banks[bank].column, cycle);
    }
}

static inline void delay_until(uint64_t *ready_cycle, uint64_t cycle)
{
    *ready_cycle = ds_max(*ready_cycle, cycle);
}

static inline void record_activate(struct ready_cycles *ready, const struct timing *timing,
                                   uint32_t bank, uint64_t now)
{
    ready->banks[bank].activate = now + timing->tras + timing->trp;
    ready->banks[bank].precharge = now + timing->tras;
    ready->banks[bank].column = now + timing->trcd;
    delay_until(&ready->refresh, ready->banks[bank].activate);
    ready->groups[bank >> ready->group_shift].activate = now + timing->trrd_l;
    ready->faw_expiry[ready->faw_index] = now + timing->tfaw;
    ready->faw_index = (ready->faw_index + 1) % 4;
    ready->channel[ACTIVATE] = ds_max(now + timing->trrd_s, ready->faw_expiry[ready->faw_index]);
}

static inline void record_precharge(struct ready_cycles *ready, const struct timing *timing,
                                    uint32_t bank, uint64_t now)
{
    delay_until(&ready->banks[bank].activate, now + timing->trp);
    delay_until(&ready->refresh, now + timing->trp);
}

static inline void record_column_command(struct ready_cycles *ready, const struct timing *timing,
                                         enum command command, uint32_t bank, uint64_t now)
{
    uint64_t precharge_cycle;

    if (command == WRITE) {
        uint64_t data_end = now + timing->cwl + timing->burst;

        ready->channel[WRITE] = now + timing->burst;
        ready->channel[READ] = data_end + timing->twtr_s;
        ready->groups[bank >> ready->group_shift].read = data_end + timing->twtr_l;
        precharge_cycle = data_end + timing->twr;
    } else {
        uint64_t turnaround_end = now + timing->cl + timing->burst + timing->trtrs;

        ready->channel[READ] = now + timing->burst;
        delay_until(&ready->channel[WRITE], ds_max(turnaround_end, timing->cwl) - timing->cwl);
        precharge_cycle = now + timing->trtp;
    }
    delay_until(&ready->banks[bank].precharge, precharge_cycle);
    if (timing->page == CLOSED_PAGE) {
        record_precharge(ready, timing, bank, precharge_cycle);
        if (command == READ) {
            delay_until(&ready->banks[bank].activate,
                        precharge_cycle + timing->trp + timing->burst);
        }
    }
}

static inline void record_refresh(struct ready_cycles *ready, const struct timing *timing,
                                  uint64_t now)
{
    delay_until(&ready->channel[ACTIVATE], now + timing->trfc);
}

#endif
