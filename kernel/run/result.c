/* The result of a run: each component's statistics, combined over its array. */
#include "kernel/graph/input_files.h"
#include "run.h"

#include <inttypes.h>
#include <math.h>

/* Returns NaN if the instance has no value. */
static long double read_number(const struct component *component, uint32_t index,
                               const ds_field *field)
{
    const void *member = get_member(component, index, field);

    switch (field->type) {
    case DS_FIELD_BOOL:
        return *(const bool *)member;
    case DS_FIELD_COUNT:
        return *(const uint32_t *)member == DS_NONE ? NAN : (long double)*(const uint32_t *)member;
    case DS_FIELD_INTEGER:
        return *(const uint64_t *)member == DS_NEVER ? NAN : (long double)*(const uint64_t *)member;
    default:
        return *(const double *)member;
    }
}

static const ds_field *find_weight_field(const struct component *component, const ds_field *field)
{
    for (const ds_field *other = component->type->fields; field->weight && other->name; other++) {
        if (other->is_statistic && strcmp(other->name, field->weight) == 0) {
            return other;
        }
    }
    return nullptr;
}

static long double combine_statistic(const struct component *component, const ds_field *field)
{
    const ds_field *weight_field = find_weight_field(component, field);
    long double total = NAN;
    long double total_weight = 0;

    for (uint32_t i = 0; i < component->count; i++) {
        long double number = read_number(component, i, field);
        long double weight =
            weight_field && component->count > 1 ? read_number(component, i, weight_field) : 1;

        if (isnan(number) || !(weight > 0)) {
            continue;
        }
        total_weight += weight;
        if (isnan(total)) {
            total = number * weight;
        } else if (field->combine == DS_SUM || field->combine == DS_MEAN) {
            total += number * weight;
        } else if (field->combine != DS_FIRST) {
            total = field->combine == DS_MAX ? fmaxl(total, number) : fminl(total, number);
        }
    }
    return field->combine == DS_MEAN ? total / total_weight : total;
}

static ds_value *create_statistic(const struct component *component, const ds_field *field)
{
    if (field->type == DS_FIELD_TEXT || field->type == DS_FIELD_DATA) {
        for (uint32_t i = 0; i < component->count; i++) {
            const void *pointer = *(const void *const *)get_member(component, i, field);

            if (pointer) {
                return field->type == DS_FIELD_TEXT ? ds_new_text("%s", (const char *)pointer)
                                                    : ds_value_copy(pointer);
            }
        }
        return nullptr;
    }
    long double number = combine_statistic(component, field);

    if (!isfinite(number)) {
        return nullptr;
    }
    if (field->type == DS_FIELD_BOOL) {
        return ds_new_bool(number != 0);
    }
    return field->type == DS_FIELD_REAL || number > (long double)INT64_MAX
               ? ds_new_real((double)number)
               : ds_new_integer((int64_t)roundl(number));
}

static void add_statistics(ds_value *results, const struct component *component)
{
    for (const ds_field *field = component->type->fields; field->name; field++) {
        ds_value *statistic = field->is_statistic ? create_statistic(component, field) : nullptr;

        if (statistic) {
            ds_value *statistics = ds_get(results, component->name);
            ds_put(statistics ? statistics : ds_put(results, component->name, ds_new_map()),
                   field->name, statistic);
        }
    }
}

static uint64_t compute_fingerprint(const ds_simulation *simulation)
{
    uint64_t sum = 0;

    for (uint32_t id = 1; id <= simulation->instance_count; id++) {
        const ds_context *ctx = simulation->contexts[id];
        sum += ctx->fingerprint ? ds_hash(ctx->fingerprint + ds_index(ctx)) : 0;
    }
    return sum;
}

ds_value *create_result(ds_simulation *simulation)
{
    ds_value *result = ds_new_map();

    ds_put(result, "desim", ds_new_integer(DS_FORMAT_VERSION));
    ds_put(result, "time_ps", ds_new_integer((int64_t)simulation->queue.now));
    ds_put(result, "events", ds_new_integer((int64_t)simulation->event_count));
    ds_put(result, "fingerprint", ds_new_text("%016" PRIx64, compute_fingerprint(simulation)));

    /* Users before their providers: the workload comes first. */
    ds_value *results = ds_put(result, "results", ds_new_map());
    for (size_t i = simulation->setup_order.count; i-- > 0;) {
        if (!simulation->setup_order.items[i]->is_private) {
            add_statistics(results, simulation->setup_order.items[i]);
        }
    }
    make_paths_portable(simulation, ds_put(result, "graph", ds_value_copy(simulation->resolved)));
    if (ds_length(simulation->input_digests) > 0) {
        ds_put(result, "inputs", ds_value_copy(simulation->input_digests));
    }
    return result;
}
