/* The network interface: a network carries messages between ranks. All networks share
 * ds_network_model, which holds the fabric, the packet format, the routing and the counters. The
 * interfaces of link components and fabric editors are here too. */
#ifndef DESIM_NETWORK_H
#define DESIM_NETWORK_H

#include <desim/observer.h>
#include <desim/router.h>
#include <desim/routing.h>
#include <stdckdint.h>

/* Which of a link component's values take effect. ABI: new members are taken from `reserved`. */
typedef struct ds_link_usage {
    bool sets_bandwidth, sets_latency, sets_length; /* the topology left it unset on some link */
    bool is_rescaled; /* it sets every link's bandwidth, so `total_bandwidth` overrides its value */
    bool reserved[4]; /* zero */
} ds_link_usage;

/* A link component assigns the parameters of the links of one class. */
typedef struct ds_link_calls {
    /* Returns the class, or nullptr for all classes that no other link component names. */
    const char *(*class)(void *state);
    /* Sets the members of `link` that the topology left unset. It must not multiply `bandwidth` by
     * `width`: the network does that afterward. */
    bool (*price)(ds_context *ctx, void *state, ds_link *link);
    /* May be nullptr. Called once, if it has links, to report its settings that have no effect. */
    void (*report_usage)(ds_context *ctx, void *state, ds_link_usage usage);
} ds_link_calls;

typedef DS_BINDING(ds_link_calls) ds_link_model;

/* Which members of ds_node the workload reads. ABI: new members are taken from `reserved`. */
typedef struct ds_node_usage {
    bool reads_start_delay, reads_slowdown;
    bool reserved[6]; /* zero */
} ds_node_usage;

/* An editor modifies the fabric after link parameters are assigned, for example to add faults. */
typedef struct ds_editor_calls {
    bool (*edit)(ds_context *ctx, void *state, ds_fabric *fabric);
    /* May be nullptr. See ds_network_report_node_usage(). */
    void (*report_usage)(ds_context *ctx, void *state, ds_node_usage usage);
} ds_editor_calls;

typedef DS_BINDING(ds_editor_calls) ds_editor;

/* The network fills these before it posts `delivered`. ABI: new members are taken from `reserved`.
 */
typedef struct ds_message_statistics {
    ds_time departed;     /* when the first byte left the source's queue */
    uint32_t hops;        /* the number of links traversed */
    uint32_t reserved[3]; /* zero */
} ds_message_statistics;

/* ABI: new members are taken from `reserved`. */
typedef struct ds_message {
    uint32_t src, dst;    /* distinct live ranks, unless the model has `loops_back` */
    uint64_t bytes;       /* payload */
    uint64_t padding;     /* bytes sent with the payload and counted separately */
    const uint32_t *path; /* link ids, valid until delivery; nullptr to use the routing */
    uint32_t hops;        /* the length of `path` */
    /* Messages with the same nonzero connection, src, dst and first link are sent in FIFO order. A
     * message with connection 0 is independent of all others. */
    uint32_t connection;
    ds_reply sent;      /* optional; posted when the last byte has left the source */
    ds_reply delivered; /* posted when the last byte has arrived */
    /* nullptr, or valid until delivery. A message with statistics is one packet, which is not
     * interleaved with others, unless the model's `payload` splits it. */
    ds_message_statistics *statistics;
    uint64_t reserved; /* zero */
} ds_message;

/* The first member of every network's state. ABI: new members are taken from `reserved`. */
typedef struct ds_network_model {
    /* Parameters; 0 means unset. */
    uint64_t payload;  /* the maximum bytes in a packet, excluding the header */
    uint64_t header;   /* bytes added to each packet */
    uint64_t flit;     /* bytes; packets are rounded up to flits, the unit of forwarding */
    ds_rate injection; /* the maximum rate at which a rank sends, over all its links */
    ds_rate total_bandwidth;
    bool list_links;
    ds_topology topology;
    DS_ARRAY(ds_link_model) links;
    DS_ARRAY(ds_editor) editors;
    ds_routing routing;
    ds_observers observers;

    /* Filled during set-up. */
    ds_context *ctx;
    ds_fabric fabric;
    ds_router_delay router_delay;
    ds_routing_traits routing_traits;
    uint32_t vcs;           /* the routing's VC count per link; 0 if buffers are unbounded */
    bool loops_back;        /* the network accepts a message from a rank to itself */
    bool has_automatic_vcs; /* the network chooses `vcs`, and adds any that explicit paths need */
    bool is_flit_level;     /* it simulates each flit in each router pipeline, which is slow */
    uint32_t observed;      /* a mask of the activity kinds that observers requested */

    /* Counters, which the network updates. Wire bytes include headers and padding. */
    uint64_t *link_wire_bytes;     /* by link */
    uint64_t *injected_wire_bytes; /* by source rank */
    uint64_t messages, payload_bytes, padding_bytes;

    /* Statistics, filled by ds_network_finish(). */
    uint64_t link_bytes;
    double mean_link_use_fraction, busiest_link_use_fraction;
    const char *busiest_link;

    /* Private to the SDK. */
    struct {
        struct ds_path_selector *path_selector;
        /* The last argument and result of ds_wire_bytes() in ds_network_record_send(). They are
         * stored inline because every message reads them. */
        uint64_t cached_bytes, cached_wire_bytes;
    } internal;

    uint64_t reserved[16]; /* zero */
} ds_network_model;

typedef struct ds_network_calls {
    const ds_network_model *(*model)(void *state);
    void (*send)(ds_context *ctx, void *state, const ds_message *message);
    /* May be nullptr. Returns the wire bytes delivered so far, including partial messages. */
    uint64_t (*arrived)(void *state);
    /* May be nullptr. Call it during set-up for every explicit multi-hop path that a message may
     * take, so that the network can check it for deadlock and reserve virtual channels. `path` must
     * stay valid for the whole run. */
    void (*declare_path)(ds_context *ctx, void *state, const uint32_t *path, uint32_t hop_count);
} ds_network_calls;

typedef DS_BINDING(ds_network_calls) ds_network;

#define DS_NEEDS_NETWORK(S, m) DS_NEED(S, m, "network", "network/packet", "The network")

/* ---- For the users of a network ---- */

constexpr uint64_t DS_MAX_WIRE_BYTES = UINT64_C(1) << 62; /* of one message */

/* Returns the wire bytes of one packet with a payload of `bytes`. */
static inline uint64_t ds_packet_wire_bytes(const ds_network_model *model, uint64_t bytes)
{
    bytes += model->header;
    return model->flit ? ds_ceil_div(bytes, model->flit) * model->flit : bytes;
}

/* Returns the bytes that a message of `bytes` puts on each link of its path. On overflow the result
 * is some value above DS_MAX_WIRE_BYTES. */
static inline uint64_t ds_wire_bytes(const ds_network_model *model, uint64_t bytes)
{
    if (model->payload == 0 || bytes <= model->payload) {
        return ds_packet_wire_bytes(model, bytes);
    }
    uint64_t full_packet_count = bytes / model->payload;
    uint64_t remainder = bytes % model->payload;
    uint64_t wire_bytes;

    if (ckd_mul(&wire_bytes, full_packet_count, ds_packet_wire_bytes(model, model->payload)) ||
        wire_bytes > DS_MAX_WIRE_BYTES) {
        return DS_MAX_WIRE_BYTES + 1;
    }
    return wire_bytes + (remainder ? ds_packet_wire_bytes(model, remainder) : 0);
}

/* Returns the zero-load latency of `path`, excluding the message's serialization time on the
 * slowest link: link latencies, router delays, and one flit time on each of the other links. */
ds_time ds_path_delay(const ds_network_model *model, const uint32_t *path, uint32_t hop_count);

/* Returns whether the routing permits every hop of `path`. For an adaptive routing only the escape
 * hops count. `hops` is scratch space for routing_traits.max_hops + 1 entries. */
bool ds_is_routed_path(const ds_network_model *model, const uint32_t *path, uint32_t hop_count,
                       ds_hop *hops);

/* The component that runs the ranks calls this during set-up. Otherwise editors report a start
 * delay or a slowdown as having no effect. */
void ds_network_report_node_usage(const ds_network_model *model, ds_node_usage usage);

/* ---- For implementations of a network ---- */

/* The model's parameters, dependencies and statistics, for DS_FIELDS(). */
extern const ds_field ds_network_fields[];

/* Builds the fabric, assigns link parameters, applies the editors, and prepares the routing for
 * `vc_count` VCs (see routing.h). If `vc_count` is DS_NONE, it chooses enough VCs for `router` to
 * saturate a link; otherwise `router` may be unbound. */
bool ds_network_setup(ds_context *ctx, ds_network_model *model, ds_router router,
                      uint32_t vc_count);

/* Default implementations of the `model` operation and of the `check` and `finish` hooks. */
const ds_network_model *ds_network_get_model(void *state);
bool ds_network_check(ds_context *ctx, void *state, ds_value *report);
bool ds_network_finish(ds_context *ctx, void *state);

/* Edges of the channel dependency graph: a packet that holds one of `held_vcs` on `held_link` may
 * wait for one of `requested_vcs` on `requested_link`. ABI: frozen. */
typedef struct ds_channel_dependency {
    uint32_t held_link, requested_link;
    uint64_t held_vcs, requested_vcs;
} ds_channel_dependency;

/* ds_network_check(), with the `dependencies` of explicit paths added to the deadlock proof. */
bool ds_network_check_dependencies(ds_context *ctx, const ds_network_model *model,
                                   const ds_channel_dependency *dependencies,
                                   size_t dependency_count, ds_value *report);

/* Adds `message` to the counters and returns its wire bytes. Reports an input error if they exceed
 * DS_MAX_WIRE_BYTES. */
static inline uint64_t ds_network_record_send(ds_network_model *model, const ds_message *message)
{
    uint64_t bytes = message->bytes + message->padding;

    if (bytes != model->internal.cached_bytes) {
        model->internal.cached_bytes = bytes;
        model->internal.cached_wire_bytes = ds_wire_bytes(model, bytes);
        if (model->internal.cached_wire_bytes > DS_MAX_WIRE_BYTES) {
            ds_refuse(model->ctx, "header",
                      "with its headers, a message of %s has more than 2^62 bytes",
                      ds_show_size(bytes).text);
        }
    }

    uint64_t wire_bytes = model->internal.cached_wire_bytes;

    model->messages++;
    model->payload_bytes += message->bytes;
    model->padding_bytes += message->padding;
    model->injected_wire_bytes[message->src] += wire_bytes;
    return wire_bytes;
}

/* Source routing: selects the path of a message, balancing load over equal-cost hops. Returns its
 * link ids, valid until the next call, and sets *hop_count. If there is no route, it fails the run
 * and returns nullptr. */
const uint32_t *ds_network_select_path(ds_network_model *model, uint32_t src, uint32_t dst,
                                       uint64_t wire_bytes, uint32_t *hop_count);

/* Fails the run, because a message from `src` to `dst` needs `link` after its failure time. */
void ds_network_report_link_failure(ds_network_model *model, uint32_t link, uint32_t src,
                                    uint32_t dst);

#endif
