"""Encodes Chakra traces, and writes the graph that replays them."""

import gzip

from harness import write_graph

METADATA, COMPUTE, SEND, RECEIVE, COLLECTIVE = 1, 4, 5, 6, 7
ALLREDUCE, ALLGATHER, GATHER, BROADCAST, BARRIER = 0, 2, 3, 5, 9
MB = 1_000_000  # takes 1 ms on a link


def encode_varint(number):
    if number < 128:
        return bytes([number])
    return bytes([number & 127 | 128]) + encode_varint(number >> 7)


def encode_length_delimited(data):
    return encode_varint(len(data)) + data


def encode_field(field_number, value):
    """A protobuf field; plugins/formats/chakra/trace.proto gives the field numbers."""
    if isinstance(value, int):
        return encode_varint(field_number << 3) + encode_varint(value)
    return encode_varint(field_number << 3 | 2) + encode_length_delimited(value)


def encode_attribute(name, value):
    if isinstance(value, str):
        encoded = encode_field(29, value.encode())
    elif isinstance(value, list):
        encoded = encode_field(28, encode_field(1, bytes(value)))
    else:
        encoded = encode_field(27 if isinstance(value, bool) else 9, value)
    return encode_field(10, encode_field(1, name.encode()) + encoded)


def encode_node(node_id, node_type, duration_us=0, data=(), control=(), inputs="", name="",
                **attributes):
    """Data dependencies are packed and control dependencies are not, to cover both encodings."""
    fields = [(1, node_id), (2, name.encode()), (3, node_type), (7, duration_us), (99, b"unknown"),
              (5, b"".join(map(encode_varint, data))), *((4, parent) for parent in control),
              (8, encode_field(1, inputs.encode()))]
    return (b"".join(encode_field(*field) for field in fields)
            + b"".join(encode_attribute(*item) for item in attributes.items()))


def encode_trace(nodes):
    return b"".join(map(encode_length_delimited, [encode_field(1, b"0.0.4"), *nodes]))


def write_replay(directory, traces, **topology):
    """Writes each rank's trace, gzipped for odd ranks, and returns the path of their graph."""
    for rank, nodes in enumerate(traces):
        data = encode_trace(nodes)
        if rank % 2:
            (directory / f"t.{rank}.et.gz").write_bytes(gzip.compress(data))
        else:
            (directory / f"t.{rank}.et").write_bytes(data)
    topology = topology or {"type": "fully-connected", "ranks": max(2, len(traces))}
    return write_graph(directory, topology=topology, collective={"type": "direct"},
                       link={"type": "wire", "bandwidth": "1GB/s", "latency": "0ns"},
                       workload={"type": "chakra", "path": "t"})
