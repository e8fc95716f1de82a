/* Writes a run's timeline in the Trace Event JSON format, which Perfetto opens. Each kind of
 * activity is a process, whose pid is its ds_activity_kind. Each track is one or more threads,
 * because Perfetto drops the slices of a thread that overlap without nesting. */
#include "timeline.h"

#include "plugins/common/string_builder.h"
#include <desim/file.h>
#include <desim/network.h>
#include <glib.h>
#include <inttypes.h>

constexpr uint32_t FIRST_THREAD_ID = 100; /* above every pid */

static const char *const process_names[] = {
    [DS_ACTIVITY_LINK] = "links",      [DS_ACTIVITY_TRANSFER] = "transfers",
    [DS_ACTIVITY_TASK] = "tasks",      [DS_ACTIVITY_COMPUTE] = "accelerators",
    [DS_ACTIVITY_MEMORY] = "memories",
};

struct trace {
    const char *path;
    uint32_t slices;
    const ds_network_model *network;
    struct timeline timeline;
    uint64_t slices_written, activities, resolution_ps;
};

/* The threads of one track. */
struct thread_set {
    DS_ARRAY(ds_time) end_times; /* by thread: of its last slice */
    ds_time min_end_time;        /* a lower bound on end_times */
};

static void trace_observe(ds_context *ctx, void *state, const ds_activity *activity)
{
    struct trace *trace = state;

    trace->activities++;
    if (!add_timeline_activity(ctx, &trace->timeline, activity, trace->slices)) {
        ds_refuse(ctx, "slices", "the run has %zu tracks or more, and each needs two slices",
                  trace->timeline.tracks.count);
    }
}

static void write_thread_name(string_builder *output, const struct trace *trace,
                              const struct track *track, uint32_t thread_id)
{
    string_append_format(
        output,
        "{\"ph\":\"M\",\"name\":\"thread_name\",\"pid\":%u,\"tid\":%u,\"args\":{\"name\":\"",
        track->kind, thread_id);
    if (track->kind == DS_ACTIVITY_LINK) {
        const ds_link *link = &trace->network->fabric.links.items[track->resource];
        string_append_format(output, "link %u to %u, lane %u", link->src, link->dst, link->lane);
    } else if (track->kind == DS_ACTIVITY_TASK && track->stream != DS_NONE) {
        string_append_format(output, "rank %u, stream %u", track->resource, track->stream);
    } else {
        string_append_format(output, "%s %u", track->kind == DS_ACTIVITY_MEMORY ? "memory" : "rank",
                             track->resource);
    }
    string_append(output, "\"}},\n");
}

/* Perfetto rounds `ts` and `dur` to 1 ns separately, which can make adjacent slices overlap.
 * Rounding both ends of each slice here keeps their order. */
static uint64_t round_to_nanoseconds(ds_time time)
{
    return (time + DS_NS / 2) / DS_NS;
}

/* The format and the arguments that print nanoseconds as microseconds. */
#define MICROSECONDS_FORMAT "%" PRIu64 ".%03u"
#define MICROSECONDS_ARGUMENTS(nanoseconds) (nanoseconds) / 1000, (unsigned)((nanoseconds) % 1000)

static void write_slice_name(string_builder *output, const struct slice *slice)
{
    if (slice->name) {
        DS_AUTO ds_value *name = ds_new_text("%s", slice->name);
        g_autofree char *quoted = ds_value_format(name, DS_FORMAT_JSON, nullptr);
        string_append(output, g_strchomp(quoted));
    } else if (slice->peer != DS_NONE) {
        string_append_format(output, "\"to rank %u\"", slice->peer);
    } else {
        string_append(output, "\"busy\"");
    }
}

static void write_slice(string_builder *output, const struct slice *slice, uint32_t process_id,
                        uint32_t thread_id)
{
    uint64_t start_ns = round_to_nanoseconds(slice->start);
    uint64_t duration_ns = round_to_nanoseconds(slice->end) - start_ns;

    string_append(output, "{\"ph\":\"X\",\"name\":");
    write_slice_name(output, slice);
    string_append_format(output,
                         ",\"pid\":%u,\"tid\":%u,\"ts\":" MICROSECONDS_FORMAT
                         ",\"dur\":" MICROSECONDS_FORMAT ",\"args\":{\"bytes\":%" PRIu64,
                         process_id, thread_id, MICROSECONDS_ARGUMENTS(start_ns),
                         MICROSECONDS_ARGUMENTS(duration_ns), slice->bytes);
    if (slice->end - slice->start != duration_ns * DS_NS) {
        string_append_format(output, ",\"duration_ps\":%" PRIu64, slice->end - slice->start);
    }
    if (slice->activity_count > 1) {
        string_append_format(output, ",\"merged\":%" PRIu64 ",\"busy_ps\":%" PRIu64,
                             slice->activity_count, slice->busy_time);
    }
    string_append(output, "}},\n");
}

/* First-fit interval partitioning: returns the first thread that is idle, or else a new one. */
static uint32_t assign_thread(ds_context *ctx, struct thread_set *threads,
                              const struct slice *slice)
{
    if (slice->start >= threads->min_end_time) {
        ds_time min_end_time = DS_NEVER;
        for (uint32_t thread = 0; thread < threads->end_times.count; thread++) {
            if (threads->end_times.items[thread] <= slice->start) {
                threads->end_times.items[thread] = slice->end;
                return thread;
            }
            min_end_time = ds_min(min_end_time, threads->end_times.items[thread]);
        }
        threads->min_end_time = min_end_time;
    }
    threads->min_end_time = ds_min(threads->min_end_time, slice->end);
    *DS_PUSH(ctx, &threads->end_times) = slice->end;
    return (uint32_t)threads->end_times.count - 1;
}

/* Returns the number of threads that the track takes. */
static uint32_t write_track(string_builder *output, const struct trace *trace,
                            const struct track *track, uint32_t first_thread_id)
{
    struct thread_set threads = {};
    uint32_t thread_count = 0;

    for (size_t i = 0; i < track->slices.count; i++) {
        uint32_t thread = assign_thread(output->ctx, &threads, &track->slices.items[i]);
        if (thread == thread_count) {
            write_thread_name(output, trace, track, first_thread_id + thread);
            thread_count++;
        }
        write_slice(output, &track->slices.items[i], track->kind, first_thread_id + thread);
    }
    ds_free(output->ctx, threads.end_times.items);
    return thread_count;
}

static bool trace_finish(ds_context *ctx, void *state)
{
    struct trace *trace = state;
    struct timeline *timeline = &trace->timeline;
    string_builder output = {.ctx = ctx};
    uint32_t next_thread_id = FIRST_THREAD_ID;

    finish_timeline(ctx, timeline);
    if (timeline->resolution) {
        ds_note(ctx, "the trace merges slices within %s; raise trace.slices for more detail",
                ds_show_time(timeline->resolution).text);
    }
    string_append(&output, "{\"displayTimeUnit\":\"ns\",\"traceEvents\":[\n");
    for (size_t i = 0; i < timeline->tracks.count; i++) {
        const struct track *track = timeline->tracks.items[i];
        if (i == 0 || timeline->tracks.items[i - 1]->kind != track->kind) {
            string_append_format(&output,
                                 "{\"ph\":\"M\",\"name\":\"process_name\",\"pid\":%u,\"tid\":0,"
                                 "\"args\":{\"name\":\"%s\"}},\n",
                                 track->kind, process_names[track->kind]);
        }
        next_thread_id += write_track(&output, trace, track, next_thread_id);
    }
    string_append_format(&output,
                         "{\"ph\":\"i\",\"name\":\"end of run\",\"s\":\"g\",\"pid\":0,\"tid\":0,"
                         "\"ts\":" MICROSECONDS_FORMAT "}\n]}\n",
                         MICROSECONDS_ARGUMENTS(round_to_nanoseconds(ds_now(ctx))));
    trace->slices_written = timeline->slice_count;
    trace->resolution_ps = ds_max(timeline->resolution, 1);
    return ds_file_write(trace->path, output.text, output.length, ds_error_of(ctx));
}

static uint32_t trace_wants(void *)
{
    return DS_ACTIVITY_LINK | DS_ACTIVITY_TRANSFER | DS_ACTIVITY_TASK | DS_ACTIVITY_COMPUTE |
           DS_ACTIVITY_MEMORY;
}

static void trace_network(ds_context *, void *state, const ds_network_model *model)
{
    ((struct trace *)state)->network = model;
}

static const ds_field fields[] = {
    DS_OUTPUT_PATH(struct trace, path, DS_REQUIRED, "The JSON file to write"),
    DS_COUNT(struct trace, slices, "200000",
             "The maximum number of slices to write, of about 120 bytes each", .min = 100,
             .max = 50000000),
    DS_STAT(struct trace, activities, "Activities seen"),
    DS_STAT(struct trace, slices_written, "Slices in the file"),
    DS_STAT(struct trace, resolution_ps, "Slices of a track that start this close may be merged"),
    DS_END,
};

static const ds_observer_calls observer_ops = {
    .wants = trace_wants, .observe = trace_observe, .network = trace_network};
static const ds_offer offers[] = {DS_OFFER("observer", observer_ops), DS_END};

DS_PLUGIN(observer, trace, struct trace, .fields = fields, .offers = offers, .finish = trace_finish,
          .summary = "Writes a timeline that Perfetto opens; --trace FILE adds it");
