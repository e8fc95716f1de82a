/* Reads the topology of an SCCL or TACCL file, whose matrices are indexed [dst][src]. TACCL
 * describes one machine and replicates it; SCCL has a single machine.
 *
 * Ranks that each have one shared port toward the others are connected to a switch. TACCL's costs
 * have no fixed unit, so they only give each link's speed as a fraction of the fastest link's. */
#include "read.h"

#include "plugins/formats/common/lookup_tables.h"

struct topology_reader {
    struct import *import;
    const json_t *description;
    uint32_t rank_count, machine_size, switch_count;
    uint32_t *lane_counts, *switches; /* as in sccl_topology */
    uint32_t *port_lane_counts; /* by rank: the lanes to and from its switch; 0 if not stated */
};

static void read_local_links(struct topology_reader *reader)
{
    const json_t *node_links = json_object_get(reader->description, "node_links");
    const json_t *matrix = node_links ? node_links : json_object_get(reader->description, "links");
    uint32_t size = reader->machine_size;

    if (!is_square_matrix(matrix, size)) {
        REPORT_MALFORMED(reader->import, "the links must be a matrix of %u by %u", size, size);
        return;
    }
    for (uint32_t dst = 0; dst < reader->rank_count; dst++) {
        const json_t *row = json_array_get(matrix, dst % size);
        for (uint32_t gpu = 0; gpu < size; gpu++) {
            size_t src = dst - dst % size + gpu;
            if (src != dst) {
                reader->lane_counts[src * reader->rank_count + dst] = read_integer(
                    reader->import, json_array_get(row, gpu), "a link count", MAX_LANES);
            }
        }
    }
}

/* Links `src_gpu` of every machine to `dst_gpu` of every other machine. */
static void connect_machines(struct topology_reader *reader, uint32_t src_gpu, uint32_t dst_gpu)
{
    uint32_t size = reader->machine_size;

    for (uint32_t src = src_gpu; src < reader->rank_count; src += size) {
        for (uint32_t dst = dst_gpu; dst < reader->rank_count; dst += size) {
            if (src / size != dst / size) {
                reader->lane_counts[(size_t)src * reader->rank_count + dst] = 1;
            }
        }
    }
}

static void read_remote_links(struct topology_reader *reader)
{
    struct import *import = reader->import;
    json_t *senders = json_object_get(reader->description, "internode_conn");
    double machine_count = (double)reader->rank_count / reader->machine_size;

    for (void *entry = json_object_iter(senders); entry;
         entry = json_object_iter_next(senders, entry)) {
        const char *key = json_object_iter_key(entry);
        const json_t *receivers = json_object_iter_value(entry);
        guint64 src_gpu = 0;
        if (!g_ascii_string_to_unsigned(key, 10, 0, reader->machine_size - 1, &src_gpu, nullptr)) {
            REPORT_MALFORMED(import, "internode_conn: '%s' is not a GPU of a machine", key);
        }
        expect_list(import, receivers, "each entry of internode_conn");
        for (size_t i = 0; i < json_array_size(receivers); i++) {
            uint32_t dst_gpu = read_integer(import, json_array_get(receivers, i), "internode_conn",
                                            reader->machine_size);
            if (!consume_entries(import, machine_count * machine_count,
                                 "the links between machines")) {
                return;
            }
            connect_machines(reader, (uint32_t)src_gpu, dst_gpu);
        }
    }
}

/* Connects the `gpus` of the machine that starts at `first_rank` to the switch `node`, and returns
 * that. DS_NONE selects the switch of the first GPU, or a new one if it has none. */
static uint32_t connect_to_switch(struct topology_reader *reader, const json_t *gpus,
                                  uint32_t first_rank, uint32_t node)
{
    struct import *import = reader->import;
    uint32_t *switches = reader->switches;

    expect_list(import, gpus, "the ranks of a switch");
    consume_entries(import, (double)json_array_size(gpus) + 1, "the ranks of all switches");
    for (size_t i = 0; i < json_array_size(gpus); i++) {
        uint32_t rank = first_rank + read_integer(import, json_array_get(gpus, i),
                                                  "a switch's rank", reader->machine_size);
        if (node == DS_NONE) {
            node = switches[rank] != DS_NONE ? switches[rank]
                                             : reader->rank_count + reader->switch_count++;
        }
        if (switches[rank] != DS_NONE && switches[rank] != node) {
            import->topology_error = "its switches overlap";
        }
        switches[rank] = node;
    }
    return node;
}

static void read_local_switches(struct topology_reader *reader)
{
    const json_t *groups = json_object_get(reader->description, "local_switches");

    for (uint32_t first_rank = 0; first_rank < reader->rank_count;
         first_rank += reader->machine_size) {
        for (size_t i = 0; i < json_array_size(groups) && !reader->import->has_failed; i++) {
            connect_to_switch(reader, json_array_get(groups, i), first_rank, DS_NONE);
        }
    }
}

/* Each of SCCL's `switches` is [senders, receivers, limit], a limit on the traffic between two sets
 * of ranks. If one of the sets is a single rank, the limit is the width of that rank's port. */
static void read_traffic_limits(struct topology_reader *reader)
{
    const json_t *limits = json_object_get(reader->description, "switches");

    for (size_t i = 0; i < json_array_size(limits); i++) {
        const json_t *limit = json_array_get(limits, i);
        size_t port_side = json_array_size(json_array_get(limit, 0)) == 1 ? 0 : 1;
        const json_t *port_ranks = json_array_get(limit, port_side);
        if (json_array_size(port_ranks) != 1) {
            reader->import->topology_error =
                "it caps the traffic between two sets of ranks, which is neither a link nor a port";
            continue;
        }
        uint32_t node = connect_to_switch(reader, port_ranks, 0, DS_NONE);
        connect_to_switch(reader, json_array_get(limit, 1 - port_side), 0, node);
        if (reader->import->has_failed) {
            return;
        }
        uint32_t rank = (uint32_t)json_number_value(json_array_get(port_ranks, 0));
        reader->port_lane_counts[rank] =
            read_integer(reader->import, json_array_get(limit, 2), "a switch's limit", MAX_LANES);
    }
}

/* The reciprocal of TACCL's cost; 1 if there is no usable cost. */
static double compute_link_speed(const struct topology_reader *reader, uint32_t src, uint32_t dst)
{
    uint32_t size = reader->machine_size;
    const json_t *row =
        json_array_get(json_object_get(reader->description, "node_invbws"), dst % size);
    double cost = json_number_value(src / size == dst / size
                                        ? json_array_get(row, src % size)
                                        : json_object_get(reader->description, "remote_invbw"));

    return cost > 1e-9 && cost < 1e9 ? 1 / cost : 1;
}

/* The links from a rank to the other ranks of its switch are merged into a port of the switch. */
static void create_links(const struct topology_reader *reader)
{
    struct import *import = reader->import;
    double max_speed = 0;

    for (uint32_t src = 0; src < reader->rank_count; src++) {
        struct imported_link port = {.src = src, .dst = reader->switches[src]};
        for (uint32_t dst = 0; dst < reader->rank_count; dst++) {
            uint32_t lane_count = reader->lane_counts[(size_t)src * reader->rank_count + dst];
            if (lane_count == 0) {
                continue;
            }
            double speed = compute_link_speed(reader, src, dst);
            max_speed = MAX(max_speed, speed);
            if (port.dst == DS_NONE || port.dst != reader->switches[dst]) {
                *DS_PUSH(import->ctx, &import->links) =
                    (struct imported_link){src, dst, lane_count, speed};
            } else {
                port.lane_count = MAX(port.lane_count, lane_count);
                port.width = MAX(port.width, speed);
            }
        }
        if (port.lane_count > 0) {
            port.lane_count =
                reader->port_lane_counts[src] ? reader->port_lane_counts[src] : port.lane_count;
            *DS_PUSH(import->ctx, &import->links) = port;
            *DS_PUSH(import->ctx, &import->links) = reverse_link(port);
        }
    }
    for (size_t i = 0; i < import->links.count; i++) {
        import->links.items[i].width /= max_speed;
    }
}

bool read_sccl_topology(struct import *import, const json_t *description,
                        struct sccl_topology *topology)
{
    uint32_t rank_count = import->schedule->collective.members;

    SET_LOCATION(import, ": topology");
    uint32_t machine_size =
        read_optional_integer(import, description, "ngpus_per_node", NO_LIMIT, rank_count);
    uint32_t machine_count = read_optional_integer(import, description, "copies", NO_LIMIT, 1);
    if (!consume_entries(import, (double)rank_count * rank_count, "the pairs of ranks")) {
        return false;
    }
    if ((uint64_t)machine_size * machine_count != rank_count) {
        return REPORT_MALFORMED(import, "%u machines of %u GPUs are not the collective's %u ranks",
                                machine_count, machine_size, rank_count);
    }
    struct topology_reader reader = {
        .import = import,
        .description = description,
        .rank_count = rank_count,
        .machine_size = machine_size,
        .lane_counts = ds_alloc(import->ctx, (size_t)rank_count * rank_count, sizeof(uint32_t)),
        .switches = create_index_table(import->ctx, rank_count),
        .port_lane_counts = DS_NEW(import->ctx, uint32_t, rank_count),
    };
    *topology = (struct sccl_topology){reader.lane_counts, reader.switches};
    read_local_links(&reader);
    read_remote_links(&reader);
    read_local_switches(&reader);
    read_traffic_limits(&reader);
    create_links(&reader);
    return !import->has_failed;
}
