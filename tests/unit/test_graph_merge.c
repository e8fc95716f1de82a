/* Layers of settings against a table in which the last write wins. */
#include <criterion/criterion.h>
#include <desim/desim.h>
#include <desim/random.h>
#include <glib.h>

enum { COMPONENT_COUNT = 3, KEY_COUNT = 3, LAYER_COUNT = 40 };

/* Each key has several spellings. */
static const char *const key_spellings[KEY_COUNT][2] = {
    {"rows", "Rows"}, {"cols", "COLS"}, {"link_class", "link-class"}};

struct reference_component {
    bool exists;
    uint32_t values[KEY_COUNT]; /* 0: not set */
};

/* Returns a random setting, and applies it to `reference`. */
static char *create_setting(ds_random *random, struct reference_component *reference)
{
    uint32_t index = ds_random_below(random, COMPONENT_COUNT);
    uint32_t key = ds_random_below(random, KEY_COUNT);
    uint32_t value = 1 + ds_random_below(random, 100);
    const char *spelling = key_spellings[key][ds_random_below(random, 2)];
    struct reference_component *component = &reference[index];
    uint32_t action = ds_random_below(random, 6);

    if (action == 0 && component->exists) {
        *component = (struct reference_component){};
        return g_strdup_printf("c%u=none", index);
    }
    if (action == 1 && component->values[key] > 0) {
        component->values[key] = 0;
        return g_strdup_printf("c%u.%s=null", index, spelling);
    }
    if (action == 2) {
        *component = (struct reference_component){.exists = true};
        component->values[key] = value;
        return g_strdup_printf("c%u={%s: %u}", index, spelling, value);
    }
    component->exists = true;
    component->values[key] = value;
    return g_strdup_printf("c%u.%s=%u", index, spelling, value);
}

static void check_component(const ds_value *actual, const struct reference_component *expected)
{
    size_t expected_length = 0;

    cr_assert_eq(actual != nullptr, expected->exists);
    for (size_t key = 0; key < KEY_COUNT; key++) {
        const char *text = ds_as_text(ds_find_entry(actual, key_spellings[key][0]));

        cr_assert_eq(text ? g_ascii_strtoull(text, nullptr, 10) : 0, expected->values[key]);
        expected_length += expected->values[key] > 0 ? 1 : 0;
    }
    cr_assert_eq(ds_length(actual), expected_length);
}

Test(graph_merge, last_setting_wins)
{
    for (uint64_t seed = 0; seed < 20; seed++) {
        DS_AUTO ds_value *graph = ds_graph_new();
        struct reference_component reference[COMPONENT_COUNT] = {};
        ds_random random = {seed};
        ds_error error = {};

        for (int layer = 0; layer < LAYER_COUNT; layer++) {
            g_autofree char *setting = create_setting(&random, reference);

            cr_assert(ds_graph_set(graph, (const char *[]){setting}, 1, nullptr, &error), "%s",
                      error.message);
            for (int i = 0; i < COMPONENT_COUNT; i++) {
                const char name[] = {'c', (char)('0' + i), '\0'};

                check_component(ds_get(ds_get(graph, "components"), name), &reference[i]);
            }
        }
    }
}

Test(graph_merge, type_change_keeps_only_the_settings_of_the_new_type)
{
    const char *settings[] = {"topology.rows=3", "topology.type=torus", "collective.type=ring"};
    ds_error error = {};
    DS_AUTO ds_value *graph = ds_graph_read("supermesh64.graph", nullptr, &error);

    cr_assert_not_null(ds_lookup(graph, "components.collective.chunk"));
    cr_assert(ds_graph_set(graph, settings, G_N_ELEMENTS(settings), nullptr, &error));
    cr_assert_str_eq(ds_as_text(ds_lookup(graph, "components.topology.rows")), "3");
    cr_assert_str_eq(ds_as_text(ds_lookup(graph, "components.topology.cols")), "8");
    cr_assert_null(ds_lookup(graph, "components.collective.chunk"));
}
