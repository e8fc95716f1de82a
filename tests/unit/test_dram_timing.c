/* Checks each DRAM timing constraint to the cycle. The timing parameters have
 * distinct values, so that the wrong one cannot satisfy a check. */
#include "plugins/memory/hbm/timing.h"
#include <criterion/criterion.h>

enum { BANK = 0, SAME_GROUP = 1, OTHER_GROUP = 4, NOW = 1000 };

static const struct timing open_page = {.burst = 2,
                                        .cl = 14,
                                        .cwl = 4,
                                        .trcd = 13,
                                        .trp = 11,
                                        .tras = 34,
                                        .twr = 16,
                                        .trtp = 5,
                                        .trtrs = 3,
                                        .tfaw = 30,
                                        .trfc = 260,
                                        .trrd_s = 4,
                                        .trrd_l = 6,
                                        .twtr_s = 7,
                                        .twtr_l = 9};

static void expect_interval(const struct ready_cycles *ready, enum command command, uint32_t bank,
                            int cycles)
{
    int actual = (int)(get_ready_cycle(ready, command, bank) - NOW);

    cr_expect_eq(actual, cycles, "ready after %d cycles, expected %d", actual, cycles);
}

static struct ready_cycles issue_column_command(enum page_policy page, enum command command)
{
    struct ready_cycles ready = {.group_shift = 2};
    struct timing timing = open_page;

    timing.page = page;
    record_column_command(&ready, &timing, command, BANK, NOW);
    return ready;
}

Test(dram_timing, activate_enforces_trcd_tras_and_trrd)
{
    struct ready_cycles ready = {.group_shift = 2};

    record_activate(&ready, &open_page, BANK, NOW);
    expect_interval(&ready, READ, BANK, 13);
    expect_interval(&ready, WRITE, BANK, 13);
    expect_interval(&ready, PRECHARGE, BANK, 34);
    expect_interval(&ready, ACTIVATE, BANK, 34 + 11);
    expect_interval(&ready, ACTIVATE, SAME_GROUP, 6);
    expect_interval(&ready, ACTIVATE, OTHER_GROUP, 4);
    cr_expect_eq(ready.refresh, NOW + 34 + 11);
}

Test(dram_timing, fifth_activate_waits_for_tfaw)
{
    struct ready_cycles ready = {.group_shift = 2};

    for (uint32_t i = 0; i < 4; i++) {
        cr_expect_leq(get_ready_cycle(&ready, ACTIVATE, 4 * i), NOW + 4 * i);
        record_activate(&ready, &open_page, 4 * i, NOW + 4 * i);
    }
    expect_interval(&ready, ACTIVATE, SAME_GROUP, 30);
}

Test(dram_timing, read_enforces_turnaround_and_trtp)
{
    struct ready_cycles ready = issue_column_command(OPEN_PAGE, READ);

    expect_interval(&ready, READ, BANK, 2);
    expect_interval(&ready, READ, OTHER_GROUP, 2);
    expect_interval(&ready, WRITE, OTHER_GROUP, 14 + 2 - 4 + 3);
    expect_interval(&ready, PRECHARGE, BANK, 5);
}

Test(dram_timing, write_enforces_twtr_and_twr)
{
    struct ready_cycles ready = issue_column_command(OPEN_PAGE, WRITE);

    expect_interval(&ready, WRITE, OTHER_GROUP, 2);
    expect_interval(&ready, READ, SAME_GROUP, 4 + 2 + 9);
    expect_interval(&ready, READ, OTHER_GROUP, 4 + 2 + 7);
    expect_interval(&ready, PRECHARGE, BANK, 4 + 2 + 16);
}

Test(dram_timing, precharge_enforces_trp)
{
    struct ready_cycles ready = {.group_shift = 2};

    record_precharge(&ready, &open_page, BANK, NOW);
    expect_interval(&ready, ACTIVATE, BANK, 11);
    cr_expect_eq(ready.refresh, NOW + 11);
}

Test(dram_timing, refresh_enforces_trfc)
{
    struct ready_cycles ready = {.group_shift = 2};

    record_refresh(&ready, &open_page, NOW);
    expect_interval(&ready, ACTIVATE, OTHER_GROUP, 260);
}

Test(dram_timing, closed_page_policy_auto_precharges)
{
    struct ready_cycles after_read = issue_column_command(CLOSED_PAGE, READ);
    struct ready_cycles after_write = issue_column_command(CLOSED_PAGE, WRITE);

    expect_interval(&after_read, ACTIVATE, BANK, 2 + 5 + 11);
    cr_expect_eq(after_read.refresh, NOW + 5 + 11);
    expect_interval(&after_write, ACTIVATE, BANK, 4 + 2 + 16 + 11);
    cr_expect_eq(after_write.refresh, NOW + 4 + 2 + 16 + 11);
}
