/* Units, keys and maps. */
#include <criterion/criterion.h>
#include <desim/random.h>
#include <desim/units.h>
#include <desim/value.h>
#include <glib.h>
#include <inttypes.h>
#include <math.h>

Test(units, sizes_and_times_are_exact)
{
    ds_error error = {};
    uint64_t number = 0;

    cr_assert(ds_parse_size("1152921504606846975B", &number, &error) && number == DS_SIZE_MAX - 1);
    cr_assert(ds_parse_size("1.1 GB", &number, &error) && number == 1100000000);
    cr_assert(ds_parse_size("2048b", &number, &error) && number == 256);
    cr_assert(ds_parse_time("3cycles", 1.5e9, &number, &error) && number == 2000);
    cr_assert(ds_parse_time("0.1us", 0, &number, &error) && number == 100000);
}

Test(units, ambiguous_numbers_are_rejected)
{
    static const char *const sizes[] = {"50",    "1,5GB", "1gb", "64mib", "-1B",
                                        "0x10B", "1e99B", "3b",  "nanB",  ""};
    static const char *const integers[] = {"1.000", "1,000", "1.5", "-1", "1e30", "0x10", "four"};
    uint64_t number = 0;

    for (size_t i = 0; i < G_N_ELEMENTS(sizes); i++) {
        cr_assert_not(ds_parse_size(sizes[i], &number, &(ds_error){}), "%s", sizes[i]);
    }
    for (size_t i = 0; i < G_N_ELEMENTS(integers); i++) {
        cr_assert_not(ds_parse_integer(integers[i], &number, &(ds_error){}), "%s", integers[i]);
    }
}

Test(units, parsing_agrees_with_integer_arithmetic)
{
    static const struct {
        const char *size_unit, *time_unit;
        uint64_t bytes, picoseconds;
    } units[] = {{"B", "ps", 1, 1},
                 {"kB", "ns", 1000, 1000},
                 {"MiB", "us", 1 << 20, 1000000},
                 {"GB", "ms", 1000000000, 1000000000},
                 {"GiB", "cycles", 1 << 30, 500}};
    ds_random random = {1};

    for (size_t i = 0; i < 2000; i++) {
        auto unit = units[i % G_N_ELEMENTS(units)];
        uint64_t count = ds_random_below(&random, 1000000000);
        g_autofree char *size = g_strdup_printf("%" PRIu64 "%s", count, unit.size_unit);
        g_autofree char *time = g_strdup_printf("%" PRIu64 " %s", count, unit.time_unit);
        uint64_t parsed = 0;

        cr_assert(ds_parse_size(size, &parsed, &(ds_error){}) && parsed == count * unit.bytes, "%s",
                  size);
        cr_assert(ds_parse_time(time, 2e9, &parsed, &(ds_error){}) &&
                      parsed == count * unit.picoseconds,
                  "%s", time);
    }
}

Test(units, formatted_values_parse_back_to_four_digits)
{
    ds_random random = {2};

    for (int i = 0; i < 2000; i++) {
        uint64_t value = 1 + (ds_random_next(&random) >> (5 + ds_random_below(&random, 58)));
        uint64_t size = 0;
        ds_time time = 0;

        cr_assert(ds_parse_size(ds_show_size(value).text, &size, &(ds_error){}));
        cr_assert(ds_parse_time(ds_show_time(value).text, 0, &time, &(ds_error){}));
        cr_assert_leq(fabs((double)size / (double)value - 1), 5e-4, "%" PRIu64, value);
        cr_assert_leq(fabs((double)time / (double)value - 1), 5e-4, "%" PRIu64, value);
    }
}

Test(values, keys_match_in_any_case_and_with_any_separator)
{
    cr_assert(ds_keys_match("in_flight", "In-Flight") && ds_keys_match("in_flight", "in flight"));
    cr_assert_not(ds_keys_match("chunk", "chunks") || ds_keys_match("a.b", "a_b"));
    cr_assert(ds_keys_match("bf16", "BF 16") && ds_keys_match("1-2", "1_2"));
    cr_assert_not(ds_keys_match("12", "1-2") || ds_keys_match("12", "-12"));
}

Test(values, a_large_map_agrees_with_an_array)
{
    enum { KEY_COUNT = 100 };
    DS_AUTO ds_value *map = ds_new_map();
    int64_t expected[KEY_COUNT] = {};
    ds_random random = {1};
    char key[8];

    for (int64_t step = 1; step < 20000; step++) {
        uint32_t index = ds_random_below(&random, KEY_COUNT);

        g_snprintf(key, sizeof key, "k%u", index);
        cr_assert_eq(ds_as_integer(ds_get(map, key)), expected[index]);
        expected[index] = ds_random_below(&random, 3) ? step : 0;
        if (expected[index]) {
            ds_put(map, key, ds_new_integer(step));
        } else {
            ds_value_free(ds_take(map, key));
        }
    }
}
