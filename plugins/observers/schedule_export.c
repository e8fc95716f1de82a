/* An observer that writes one of a graph's verified schedules to a file under `desim check`. */
#include "plugins/formats/common/schedule_file.h"

#include <desim/observer.h>

struct exporter {
    struct export_options options;
    schedule_list schedules;
};

static void exporter_schedule(ds_context *ctx, void *state, const ds_schedule *schedule)
{
    struct exporter *exporter = state;

    *DS_PUSH(ctx, &exporter->schedules) = schedule;
}

static bool exporter_setup(ds_context *ctx, void *state)
{
    const struct exporter *exporter = state;

    ds_report_effect(ctx, "plain", exporter->options.format == EXPORT_XML,
                     "the format is json, not xml");
    return true;
}

static bool exporter_check(ds_context *ctx, void *state, ds_value *report)
{
    const struct exporter *exporter = state;
    size_t size = export_schedule(ctx, &exporter->schedules, &exporter->options);

    ds_put(report, "size_bytes", ds_new_integer((int64_t)size));
    return size > 0;
}

static const ds_field option_fields[] = {
    DS_OUTPUT_PATH(struct export_options, path, DS_OPTIONAL,
                   "The file to write; by default standard output"),
    DS_CHOICE(struct export_options, format, EXPORT_FORMAT_CHOICES, "json",
              "desim's own format, or MSCCL's"),
    DS_COUNT(struct export_options, number, DS_OPTIONAL, "Which of several schedules to write",
             .min = 1),
    DS_BOOL(struct export_options, plain, "false", "Leave desim's comment out of MSCCL XML"),
    DS_END,
};

static const ds_field fields[] = {DS_FIELDS(struct exporter, options, option_fields), DS_END};
static const ds_observer_calls observer_ops = {.schedule = exporter_schedule};
static const ds_offer offers[] = {DS_OFFER("observer", observer_ops), DS_END};

DS_PLUGIN(export, schedule, struct exporter, .fields = fields, .offers = offers,
          .setup = exporter_setup, .check = exporter_check,
          .summary = "Writes a schedule when the graph is checked, as desim export does");
