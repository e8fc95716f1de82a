"""The Chakra workload, on traces that the tests encode."""

import json
import random

import pytest

from chakra_traces import (ALLGATHER, ALLREDUCE, BARRIER, BROADCAST, COLLECTIVE, COMPUTE, GATHER,
                           MB, METADATA, RECEIVE, SEND, encode_field, encode_length_delimited,
                           encode_node, write_replay)
from harness import US, get_rejection, make_graph_arguments, run_desim, run_graph


def measure_time(directory, traces):
    return run_graph(write_replay(directory, traces))["time_ps"]


def encode_allreduce(node_id, size, data=(), name="", group="0"):
    """On two ranks it takes 1 ms for each MB."""
    return encode_node(node_id, COLLECTIVE, data=data, name=name, comm_type=ALLREDUCE,
                       comm_size=size, pg_name=group)


def test_host_and_device_streams_follow_dependencies(tmp_path):
    trace = [encode_node(0, COMPUTE, 100, data=[3]), encode_node(1, COMPUTE, 30, control=[77]),
             encode_node(2, COMPUTE, 40), encode_node(3, COMPUTE, 50, is_cpu_op=True),
             encode_node(4, COMPUTE, 7, control=[0], is_cpu_op=True)]
    assert measure_time(tmp_path, [trace, trace]) == (30 + 40 + 100 + 7) * US


def test_comm_size_is_one_ranks_input(tmp_path):
    trace = [encode_node(1, COLLECTIVE, comm_type=ALLGATHER, comm_size=MB),
             encode_node(2, COMPUTE, 400)]
    result = run_graph(write_replay(tmp_path, [trace] * 4))
    assert result["time_ps"] == 1000 * US
    assert result["results"]["network"]["payload_bytes"] == 12 * MB
    assert result["results"]["workload"]["exposed_communication_ps"] == 600 * US


def test_groups_from_file_metadata_and_dimensions_agree(tmp_path):
    def create_pair_traces(*metadata):
        return [[*metadata, encode_node(1, COLLECTIVE, comm_type=ALLREDUCE, comm_size=2 * MB,
                                        pg_name=str(1 + rank % 2))] for rank in range(4)]

    graph = write_replay(tmp_path, create_pair_traces())
    assert "its group '1' is not defined" in get_rejection(graph)
    (tmp_path / "groups.json").write_text('{"1": [0, 2], "2": [1, 3]}')
    results = [run_graph(graph, f"workload.groups={tmp_path}/groups.json")]
    group_json = json.dumps([{"pg_name": "1", "ranks": [0, 2]}, {"pg_name": "2", "ranks": [1, 3]}])
    metadata_node = encode_node(0, METADATA, inputs=f"['{group_json}']")
    results.append(run_graph(write_replay(tmp_path, create_pair_traces(metadata_node))))
    column_allreduce = encode_node(1, COLLECTIVE, comm_type=ALLREDUCE, comm_size=2 * MB,
                                   involved_dim=[False, True])
    graph = write_replay(tmp_path, [[column_allreduce]] * 4, type="mesh", rows=2, cols=2)
    results.append(run_graph(graph))
    for result in results:
        assert result["time_ps"] == 2000 * US
        assert result["results"]["network"]["payload_bytes"] == 8 * MB


def test_many_overlapping_groups_keep_their_members(tmp_path):
    groups = {f"g{i}": [i % 5, (i + 1 + i // 5 % 4) % 5] for i in range(200)}
    traces = [[encode_node(i, COLLECTIVE, data=range(i), comm_type=ALLREDUCE, comm_size=2 * i,
                           pg_name=name)
               for i, (name, ranks) in enumerate(groups.items()) if rank in ranks]
              for rank in range(5)]
    graph, path = write_replay(tmp_path, traces), tmp_path / "groups.json"
    path.write_text(json.dumps(groups))
    network = run_graph(graph, f"workload.groups={path}")["results"]["network"]
    assert network["payload_bytes"] == 4 * sum(range(200))
    path.write_text(json.dumps({**groups, "g0": [0, 1, 0]}))
    assert "rank 0 is twice in its group 'g0'" in get_rejection(graph, f"workload.groups={path}")


def test_sends_match_receives_by_tag(tmp_path):
    sender = [encode_node(1, SEND, comm_dst=1, comm_tag=8, comm_size=MB)]

    def create_receiver(tag):
        return [encode_node(1, RECEIVE, comm_src=0, comm_tag=tag, comm_size=MB),
                encode_node(2, COMPUTE, 5, [1])]

    assert measure_time(tmp_path, [sender, create_receiver(8)]) == 1005 * US
    assert "tag 7" in get_rejection(write_replay(tmp_path, [sender, create_receiver(7)]), status=1)


def test_modeled_compute_runs_on_the_accelerator(tmp_path):
    graph = write_replay(tmp_path,
                         [[encode_node(1, COMPUTE, 1, num_ops=10**12, tensor_size=20 * 10**9)]])
    result = run_graph(
        graph, "workload.compute=modelled",
        "accelerator={type: roofline, peak: 100TFLOP/s, bandwidth: 1TB/s, efficiency: 1}")
    assert result["time_ps"] == 20_000 * US
    assert result["results"]["accelerator"]["limited_by"] == "memory"


def test_compute_without_a_duration_is_modeled_or_rejected(tmp_path):
    trace = [encode_node(1, COMPUTE, 7, num_ops=10**12),
             encode_node(2, COMPUTE, data=[1], num_ops=10**11)]
    graph = write_replay(tmp_path, [trace])
    accelerator = "accelerator={type: roofline, peak: 100TFLOP/s, efficiency: 1}"
    assert run_graph(graph, accelerator)["time_ps"] == 1007 * US
    assert "node 2" in get_rejection(graph) and "needs an accelerator" in get_rejection(graph)
    process = run_desim(*make_graph_arguments(graph, "workload.compute=recorded"))
    assert process.returncode == 0 and "1 operators have num_ops" in process.stderr


def test_trace_of_untimed_host_operators_is_rejected(tmp_path):
    host = encode_node(1, COMPUTE, num_ops=10**12, is_cpu_op=True)
    graph = write_replay(tmp_path, [[host]])
    assert "set is_cpu_op" in get_rejection(graph)
    assert run_graph(graph, "workload.compute=recorded")["time_ps"] == 0
    assert measure_time(tmp_path, [[host, encode_node(2, COMPUTE, 5)]]) == 5 * US


def test_untimed_barrier_on_the_host_synchronizes(tmp_path):
    barrier = encode_node(2, COLLECTIVE, data=[1], comm_type=BARRIER, is_cpu_op=True)
    traces = [[encode_node(1, COMPUTE, before_us), barrier, encode_node(3, COMPUTE, after_us, [2])]
              for before_us, after_us in ((100, 0), (0, 50))]
    assert 150 * US < measure_time(tmp_path, traces) < 151 * US


def test_collective_without_any_time_is_rejected(tmp_path):
    gather = encode_node(1, COLLECTIVE, comm_type=GATHER, comm_size=MB)
    assert "has no duration" in get_rejection(write_replay(tmp_path, [[gather]]))
    graph = write_replay(tmp_path, [[encode_allreduce(1, MB)]])
    assert "set collectives: modelled" in get_rejection(graph, "workload.collectives=recorded")
    outer_allreduce = encode_node(1, COLLECTIVE, comm_type=ALLREDUCE, comm_size=MB,
                                  involved_dim=[False, True])
    assert "excludes every dimension" in get_rejection(write_replay(tmp_path, [[outer_allreduce]]))


def test_barrier_and_empty_send_cross_the_network(tmp_path):
    byte_ps = 1000
    barrier = write_replay(tmp_path, [[encode_node(1, COLLECTIVE, comm_type=BARRIER)]] * 3)
    assert run_graph(barrier, "link.latency=1us")["time_ps"] == 2 * (US + byte_ps)
    signal = write_replay(tmp_path, [[encode_node(1, SEND, comm_dst=1, comm_size=0)],
                                     [encode_node(1, RECEIVE, comm_src=0, comm_size=0)], []])
    assert run_graph(signal, "link.latency=1us")["time_ps"] == US + byte_ps


@pytest.mark.parametrize("first_id", [None, 5])
@pytest.mark.parametrize("header", [[], [b""], [encode_field(2, encode_field(1, b"schema"))]])
def test_first_node_is_not_parsed_as_the_header(tmp_path, first_id, header):
    graph = write_replay(tmp_path, [[]])
    id_field = encode_field(1, first_id) if first_id else b""
    first_node = id_field + encode_field(3, COMPUTE) + encode_field(7, 100)
    records = [*header, first_node, encode_node(1, COMPUTE, 1)]
    (tmp_path / "t.0.et").write_bytes(b"".join(map(encode_length_delimited, records)))
    result = run_graph(graph)
    assert (result["time_ps"], result["results"]["workload"]["nodes"]) == (101 * US, 2)


def test_unready_collective_blocks_no_other(tmp_path):
    first_stage = [encode_allreduce(1, MB, [4], group="a"), encode_allreduce(2, MB, group="a"),
                   encode_node(3, SEND, data=[2], comm_dst=2, comm_size=MB),
                   encode_node(4, RECEIVE, comm_src=2, comm_size=MB)]
    second_stage = [encode_node(1, RECEIVE, comm_src=0, comm_size=MB),
                    encode_node(2, SEND, data=[1], comm_dst=0, comm_size=MB)]
    replica = [encode_allreduce(1, MB, group="a"), encode_allreduce(2, MB, [1], group="a")]
    graph = write_replay(tmp_path, [first_stage, replica, second_stage])
    (tmp_path / "groups.json").write_text('{"a": [0, 1]}')
    assert run_graph(graph, f"workload.groups={tmp_path}/groups.json")["time_ps"] == 4000 * US


@pytest.mark.parametrize("sizes, names", [((MB, 3 * MB), ("", "")), ((MB, MB), ("x", "y"))])
def test_collectives_match_when_ready_in_opposite_orders(tmp_path, sizes, names):
    def create_trace(first):
        return [encode_node(1, COMPUTE, 10_000), encode_node(2, COMPUTE, 10_000, [1]),
                encode_allreduce(3, sizes[first], [1], names[first]),
                encode_allreduce(4, sizes[1 - first], [2], names[1 - first])]

    result = run_graph(write_replay(tmp_path, [create_trace(0), create_trace(1)]))
    # Neither can end before its second rank is ready at 20 ms.
    assert 20_000 * US + sum(sizes) * 500 <= result["time_ps"] <= 20_000 * US + sum(sizes) * 1000
    assert result["results"]["network"]["payload_bytes"] == 2 * sum(sizes)


def test_waiting_collective_does_not_block_a_send(tmp_path):
    sender = [encode_allreduce(1, 0), encode_node(2, SEND, comm_dst=1, comm_size=MB)]
    receiver = [encode_node(1, RECEIVE, comm_src=0, comm_size=MB), encode_allreduce(2, 0, [1])]
    assert measure_time(tmp_path, [sender, receiver]) == 1000 * US


def test_ready_collectives_run_one_at_a_time_by_id(tmp_path):
    trace = [encode_allreduce(1, 2 * MB), encode_allreduce(2, MB),
             encode_node(3, COMPUTE, 5000, [2])]
    assert measure_time(tmp_path, [trace, trace]) == 8000 * US


def test_simultaneous_collective_and_send_start_by_id(tmp_path):
    traces = [[encode_allreduce(1, MB), encode_node(2, SEND, comm_dst=1 - rank, comm_size=4 * MB),
               encode_node(3, RECEIVE, comm_src=1 - rank, comm_size=4 * MB),
               encode_node(4, COMPUTE, 5000, [1])] for rank in range(2)]
    assert measure_time(tmp_path, traces) == 6000 * US


def test_skew_between_members_does_not_reorder_the_stream(tmp_path):
    """Ranks 0 and 2 finish the broadcast first. Node 2 still precedes node 3, so 3 overlaps 4."""
    trace = [encode_node(1, COLLECTIVE, comm_type=BROADCAST, comm_size=MB),
             encode_allreduce(2, 4, [1]), encode_allreduce(3, 4 * MB),
             encode_node(4, COMPUTE, 9000, [2])]
    graph = write_replay(tmp_path, [trace] * 4)
    assert run_graph(graph, "collective=tree")["time_ps"] == pytest.approx(18_000 * US, rel=1e-3)


def test_collectives_of_different_sizes_are_reported(tmp_path):
    message = get_rejection(
        write_replay(tmp_path, [[encode_allreduce(1, 8)], [encode_allreduce(1, 12)]]), status=1)
    assert "allreduce of 8 B" in message and "allreduce of 12 B" in message


def create_random_traces(seed, numbering_seed, is_serial):
    """Four ranks' traces of a random acyclic job, with ids shuffled separately on each rank.

    If `is_serial`, no two nodes are ready at once on a stream: compute is a chain, and each
    communication ends during the next compute node or precedes it.
    """
    rng, numbering_rng = random.Random(seed), random.Random(numbering_seed)
    groups = {"0": [0, 1, 2, 3], "a": [0, 1], "b": [1, 2, 3], "c": [3, 0]}
    group_json = json.dumps([{"pg_name": name, "ranks": ranks} for name, ranks in groups.items()])
    traces = [[encode_node(0, METADATA, inputs=f"['{group_json}']")] for _ in range(4)]
    unused_ids = [numbering_rng.sample(range(1, 41), 40) for _ in range(4)]
    used_ids = [[] for _ in range(4)]

    def add_node(rank, node_type, data, duration_us=0, name="", **attributes):
        node_id = unused_ids[rank].pop()
        traces[rank].append(
            encode_node(node_id, node_type, duration_us, data, name=name or f"node {node_id}",
                        **attributes))
        used_ids[rank].append(node_id)
        return node_id

    computes = [[] for _ in range(4)]
    for step in range(12):
        is_blocking = rng.random() < 0.5
        for rank in range(4):
            data = computes[rank] if is_serial else used_ids[rank][-rng.randint(1, 4):][:1]
            computes[rank] = [add_node(rank, COMPUTE, data, rng.randint(1000, 1020))]
        group, size = rng.choice(list(groups)), rng.choice([3000, 6000])
        source, destination = rng.sample(range(4), 2)
        is_message = rng.random() < 0.3
        for rank in [source, destination] if is_message else groups[group]:
            if is_message:
                node_id = add_node(rank, SEND if rank == source else RECEIVE, computes[rank],
                                   comm_src=source, comm_dst=destination, comm_tag=step,
                                   comm_size=size)
            else:
                node_id = add_node(rank, COLLECTIVE, computes[rank], comm_type=ALLREDUCE,
                                   comm_size=size, pg_name=group,
                                   name="" if is_serial else f"step {step} gradients")
            computes[rank] = [node_id] if is_blocking else computes[rank]
    return traces


@pytest.mark.parametrize("seed", range(8))
def test_renumbering_nodes_keeps_the_time(tmp_path, seed):
    times = {measure_time(tmp_path, create_random_traces(seed, numbering_seed, True))
             for numbering_seed in range(3)}
    assert len(times) == 1


@pytest.mark.parametrize("seed", range(8))
def test_acyclic_job_never_stalls(tmp_path, seed):
    results = [run_graph(write_replay(tmp_path, create_random_traces(seed, numbering_seed, False)),
                         "link.bandwidth=5MB/s") for numbering_seed in range(3)]
    assert len({result["results"]["network"]["payload_bytes"] for result in results}) == 1


def test_invalid_traces_are_rejected(tmp_path):
    cycle = [encode_node(1, COMPUTE, data=[2]), encode_node(2, COMPUTE, data=[1])]
    assert "dependencies form a cycle" in get_rejection(write_replay(tmp_path, [cycle]))
    assert "the same id" in get_rejection(write_replay(tmp_path, [[encode_node(1, COMPUTE)] * 2]))
    assert "needs comm_dst" in get_rejection(
        write_replay(tmp_path, [[encode_node(1, SEND, comm_size=1)]]))
    graph = write_replay(tmp_path, [[encode_node(1, COMPUTE)]] * 3)
    assert "the topology has 2 ranks" in get_rejection(graph, "topology.ranks=2")
    for name in ("t.2.et", "t.1.et.gz"):
        (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:-3])
        assert f"{name}: record" in get_rejection(graph)
    (tmp_path / "t.1.et.gz").unlink()
    assert "there is no trace" in get_rejection(graph)


def test_settings_without_effect_are_rejected(tmp_path):
    graph = write_replay(tmp_path, [[encode_node(1, COMPUTE, 5)]])
    groups = tmp_path / "groups.json"
    groups.write_text('{"a": [0, 1]}')
    for key, value in ("compute", "modelled"), ("collectives", "recorded"), ("groups", groups):
        assert f"{key}: has no effect" in get_rejection(graph, f"workload.{key}={value}")
    groups.write_text('{"0": [1]}')
    assert "group '0' is always all 2 ranks" in get_rejection(graph, f"workload.groups={groups}")


def test_stored_result_detects_a_changed_trace(tmp_path):
    stored = tmp_path / "result.json"
    graph = write_replay(tmp_path, [[encode_node(1, COMPUTE, 5)]] * 2)
    assert run_desim("-g", graph, "-o", stored).returncode == 0
    assert run_graph(stored)["time_ps"] == 5 * US
    write_replay(tmp_path, [[encode_node(1, COMPUTE, 5)], [encode_node(1, COMPUTE, 6)]])
    assert "t.1.et.gz" in get_rejection(stored)
