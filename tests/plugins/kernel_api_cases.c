/* Uses or misuses the kernel API in the way that `behavior` selects. */
#include <desim/plugin.h>

#include <signal.h>

enum { LINK, TICK, SAMPLE };
enum behavior {
    PING,
    REPLY,
    SAMPLE_FOREVER,
    SEND_TO_THE_PAST,
    EXHAUST_MEMORY,
    INTERRUPT,
    FAIL_SILENTLY
};

struct api_case {
    enum behavior behavior;
    uint64_t received, samples;
    ds_time last_ps;
    double index;
};

static bool api_case_start(ds_context *ctx, void *state)
{
    struct api_case *api_case = state;

    api_case->index = ds_index(ctx);
    for (uint32_t peer = 0; api_case->behavior == PING && peer < ds_peers(ctx, LINK); peer++) {
        ds_send(ctx, LINK, peer, 0, 0, ds_index(ctx));
    }
    if (api_case->behavior == SAMPLE_FOREVER || api_case->behavior == SEND_TO_THE_PAST) {
        ds_wake_at(ctx, api_case->behavior == SAMPLE_FOREVER ? SAMPLE : TICK, DS_US, 0, 0);
    }
    while (api_case->behavior == EXHAUST_MEMORY) {
        ds_alloc(ctx, 1, (size_t)1 << 30);
    }
    return api_case->behavior == INTERRUPT ? raise(SIGINT) == 0
                                           : api_case->behavior != FAIL_SILENTLY;
}

static void api_case_receive(ds_context *ctx, void *state, const ds_event *event)
{
    struct api_case *api_case = state;

    api_case->received++;
    api_case->last_ps = event->time;
    if (api_case->behavior == REPLY) {
        ds_send(ctx, LINK, ds_sender(ctx, event), DS_NS, 0, event->data);
    } else if (event->data != ds_index(ctx)) {
        ds_fail(ctx, "received the reply to another instance");
    }
}

static void api_case_tick(ds_context *ctx, void *, const ds_event *event)
{
    ds_wake_at(ctx, TICK, event->time - 1, 0, 0);
}

static void api_case_sample(ds_context *ctx, void *state, const ds_event *event)
{
    ((struct api_case *)state)->samples++;
    ds_wake_at(ctx, SAMPLE, event->time + DS_US, 0, 0);
}

static const ds_port ports[] = {
    [LINK] = DS_DUPLEX("link", api_case_receive, "To other instances"),
    [TICK] = DS_TIMER("tick", api_case_tick),
    [SAMPLE] = DS_SAMPLER("sample", api_case_sample),
    DS_END,
};

static const ds_field fields[] = {
    DS_CHOICE(struct api_case, behavior,
              "ping|reply|sample|past|exhaust-memory|interrupt|fail-silently", DS_REQUIRED,
              "What it does"),
    DS_STAT(struct api_case, received, "Events received"),
    DS_STAT(struct api_case, samples, "Samples taken"),
    DS_STAT(struct api_case, last_ps, "The last event's time", .combine = DS_MAX),
    DS_STAT(struct api_case, index, "Its index", .combine = DS_MEAN),
    DS_END,
};

DS_PLUGIN(test, api_case, struct api_case, .fields = fields, .ports = ports,
          .start = api_case_start);
