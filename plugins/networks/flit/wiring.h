/* The fabric as numbered ports, each output connected to one input by a channel.
 *
 * A router's ports are its links, in the fabric's order, and then the injection and ejection ports
 * of its own rank. A rank without a router has a source on each outgoing link and a sink on each
 * incoming link. Source s is output number output_count + s, and sink s is input number
 * input_count + s. */
#ifndef FLIT_WIRING_H
#define FLIT_WIRING_H

#include <desim/flits.h>
#include <desim/network.h>

/* The parameter `ports`: how many injection and ejection ports join a rank to its router. */
enum local_ports { PORTS_PER_LINK, PORTS_ONE };

struct wiring {
    ds_ports shared; /* what routers see; channels.c and packet_pool.c complete it */
    enum local_ports local_ports;
    uint32_t channel_count; /* also the number of inputs and of outputs, with the endpoints' */
    uint32_t *link_outputs; /* by link */
    uint32_t *first_source; /* by node */
};

/* Also sets model->loops_back. Returns false after an input error. */
bool build_wiring(struct wiring *wiring, ds_network_model *model, enum local_ports local_ports,
                  uint32_t vc_count);

static inline bool is_sink_vc(const ds_ports *wiring, uint32_t input_vc)
{
    return input_vc >> wiring->vc_bits >= wiring->input_count;
}

#endif
