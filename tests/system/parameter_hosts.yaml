# Input of test_parameters.py.
#
# hosts: for a plugin type or kind, small graphs in which the component named after the kind takes
#   that type. A parameter must change the output of one of them.
# values: candidates for a parameter, where its type alone suggests none.
# limits: parameters that only decide whether a graph runs.
# diagnostics: parameters that only add a note.

fragments:
  - &mesh {type: mesh, rows: 3, cols: 3}
  - &pair {type: ring, ranks: 2}
  - &link {type: wire, latency: 10ns}
  - &alltoall {type: collective, op: alltoall, size: 36KiB, bound: false}
  - &allreduce {type: collective, size: 1000KB, bound: false}
  - &traffic {type: synthetic, rate: 0.5, warmup: 50cycles, measure: 300cycles, drain: 100cycles}
  - &flit {type: flit, flit: 32B}
  - &layers {type: dnn, layers: layers.yaml, mode: training}
  - &to_memory [{from: accelerator.memory, to: "memory[*].host"}]
  - &model {type: transformer, num_layers: 4, hidden_size: 1024, num_attention_heads: 8,
            ffn_hidden_size: 2048, vocab_size: 4096, seq_length: 2048, micro_batch: 1, global_batch: 16}
  - &h100 {type: roofline, preset: h100}
  - &nodes {type: dims, levels: [{shape: switch, size: 4}, {shape: switch, size: 8}]}

hosts:
  topology:
    - {link: {type: die-to-die, reach: 1m}, collective: {type: direct},
       workload: {type: collective, op: alltoall, size: 36KiB, bound: false}}
  topology/fat-tree:
    - {topology: {arity: 2, levels: 2}, workload: *allreduce}
  topology/dims:
    - {topology: {levels: [{shape: ring, size: 4}]}, workload: *allreduce}
  topology/cluster:
    - {topology: {nodes: 4, gpus: 2, rail_size: 2, route: staged}, collective: {type: direct},
       workload: *alltoall}
  topology/torus:
    - {topology: {rows: 2, cols: 3}, link: {type: die-to-die}, workload: *allreduce}
    - {workload: *allreduce}
  topology/mesh:
    - {link: {type: die-to-die}, workload: *allreduce}
  topology/kite-medium: &fixed_design
    - {link: {type: die-to-die, reach: 1m}, workload: *allreduce}
  topology/double-butterfly: *fixed_design
  topology/file:
    - {topology: {path: edges.csv}, workload: *allreduce}
  topology/schedule:
    - {collective: {type: file, path: schedules/line3.taccl.json},
       workload: {type: collective, op: alltoall, size: 3MB}}
    - {topology: {path: schedules/line3.taccl.json}, workload: *allreduce}
    - {topology: {path: schedules/ring4.sccl.json}, collective: {type: direct}, workload: *allreduce}
    - {topology: {path: schedules/ring4.teccl.json}, collective: {type: direct}, workload: *allreduce}
  link:
    - {topology: *mesh, workload: *allreduce}
    - {topology: *mesh, workload: *allreduce, power: {type: table, router_energy: 1pJ/bit}}
  link/die-to-die:
    - {topology: *mesh, workload: *allreduce, link: {bit_error_rate: 1.0e-6},
       power: {type: table, router_energy: 1pJ/bit}}
  network:
    - {topology: *mesh, collective: {type: direct}, network: {payload: 1KiB, header: 16B}, workload: *alltoall}
  router:
    - {topology: *mesh, network: *flit, workload: *traffic}
    - {topology: *mesh, network: *flit, workload: *traffic, router: {vcs: 4, buffer: 2}}
  router/vc:
    - {topology: *mesh, network: *flit, workload: {<<: *traffic, rate: 0.9},
       router: {vcs: 4, buffer: 2, route_cycles: 2, switch_cycles: 2}}
  routing:
    - {topology: *mesh, network: *flit, workload: {<<: *traffic, rate: 0.9}}
    - {topology: {type: fat-tree, arity: 3, levels: 2}, network: *flit, workload: *traffic}
  faults:
    - {topology: *mesh, workload: *layers, accelerator: {type: systolic},
       faults: {random_slow_links: 2, late_ranks: 1, lateness: 1us, dead_links: 0-1,
                failing_links: 4-5, fail_at: 1s}}
    - {topology: *mesh, workload: *allreduce, faults: {dead_links: [0-1, 0-3], drop_isolated: true}}
    - {topology: *pair, workload: *allreduce, faults: {failing_links: 0-1, fail_at: 1s}}
  runtime:
    - {topology: *mesh, link: *link, collective: {type: ring, chunks: 4}, workload: *allreduce}
  collective:
    - {topology: {type: mesh, rows: 4, cols: 4}, link: *link, workload: *allreduce}
    - {topology: {type: supermesh-bi, rows: 4, cols: 4}, link: *link, workload: *allreduce}
    - {topology: {type: cluster, nodes: 3, gpus: 2}, link: *link,
       workload: {type: collective, size: 100004B, bound: false}}
    - {topology: {type: fully-connected, ranks: 5}, link: *link, workload: *allreduce}
  collective/file:
    - {topology: {type: ring, ranks: 4}, link: *link, collective: {path: schedules/ring4.teccl.json},
       faults: {type: faults, slow_links: 0-1}, workload: {type: collective, op: allgather, size: 100004B}}
    - {topology: {type: ring, ranks: 4}, link: *link, collective: {path: schedules/ring4.teccl.json},
       faults: {type: faults, slow_links: 0-1}, workload: {type: collective, op: allreduce}}
    - {topology: {type: mesh, rows: 1, cols: 4}, workload: {type: collective, op: allgather},
       collective: {path: schedules/ring4.teccl.json, reroute: true}}
  accelerator/roofline:
    - {topology: *pair, accelerator: {preset: h100}, workload: {<<: *model, dtype: fp8, tp: 2}}
    - {topology: *pair, accelerator: {preset: h100, vector_peak: 1GFLOP/s}, workload: *model}
  accelerator/systolic:
    - {topology: *pair, workload: *layers}
    - {topology: *pair, workload: *layers, memory: {type: plain, count: 4, bandwidth: 1GB/s},
       connect: *to_memory}
  memory:
    - &vault {workload: {type: memory-traffic, pattern: random, writes: 0.4}, until: 10us,
              connect: [{from: workload.memory, to: memory.host}]}
    - {<<: *vault, workload: {type: memory-traffic, writes: 0.4}}
    - {<<: *vault, workload: {type: memory-traffic, pattern: random, span: 64KiB, writes: 0.4}}
  power:
    - {topology: *pair, workload: *layers, accelerator: {type: systolic},
       memory: {type: plain, count: 2}, connect: *to_memory}
  power/table:
    - {topology: *pair, workload: *layers, accelerator: {type: systolic},
       memory: {type: plain, count: 2}, connect: *to_memory, power: {access_energy: 1pJ}}
    - {topology: *pair, workload: *layers, accelerator: {type: systolic},
       memory: {type: plain, count: 2}, connect: *to_memory, power: {link_energy: 1pJ/bit}}
  observer:
    - {topology: *mesh, workload: *allreduce}
    - {topology: *mesh, workload: *allreduce, observer: {interval: 10us}}
  observer/trace:
    - {topology: {type: ring, ranks: 32}, workload: *allreduce, observer: {path: out/trace.json}}
  export:
    - {topology: *mesh, export: {path: out/schedule, number: 1},
       workload: {<<: *allreduce, also: [{op: allgather}]}}
    - {topology: *mesh, export: {path: out/schedule, format: xml}, workload: *allreduce}
  workload/chakra:
    - {topology: {type: ring, ranks: 4}, accelerator: *h100, workload: {path: t, groups: groups.json}}
    - {topology: {type: ring, ranks: 4}, workload: {path: world/t}}
  workload/collective:
    - {topology: *mesh, link: *link, workload: {size: 100004B, also: [{size: 100004B}]}}
    - {topology: *mesh, link: *link, workload: {op: send, also: [{op: send}]}}
    - {topology: *mesh, link: *link,
       workload: {group_size: 3, pieces: 3, also: [{group_size: 3, pieces: 3}]}}
    - {topology: *pair, workload: {op: alltoall, also: [{op: alltoall}]}}
  workload/dnn:
    - {topology: *pair, accelerator: {type: systolic}, workload: *layers}
    - {topology: *pair, accelerator: {type: systolic}, workload: {layers: layers.csv}}
  workload/exchange:
    - {topology: {type: ring, ranks: 8}, link: *link, workload: {size: 1MB, members: 2}}
    - {topology: *mesh, link: *link, workload: {size: 1MB, members: 1, hop: true}}
  workload/memory-traffic:
    - &requests {memory: {type: hbm, count: 2}, until: 5us,
                 connect: [{from: workload.memory, to: memory.host}]}
    - {<<: *requests, workload: {pattern: strided, stride: 4KiB}}
  workload/phold:
    - {workload: {count: 4}, until: 1us, connect: [{from: "workload[*].out", to: workload.in}]}
  workload/synthetic:
    - &synthetic {topology: {type: mesh, rows: 4, cols: 4}, network: *flit,
                  workload: {measure: 1000cycles}}
    - {<<: *synthetic, workload: {measure: 300cycles, pattern: hotspot}}
    - {<<: *synthetic, workload: {measure: 300cycles, pattern: permutation}}
    - {<<: *synthetic, workload: {measure: 300cycles, pattern: tornado}}
    - {<<: *synthetic, workload: {measure: 1000cycles, period: 100cycles, warmup: 500cycles}}
    - {<<: *synthetic, workload: {measure: 300cycles, rate: 0.9}}
    - {<<: *synthetic, workload: {measure: 1500cycles, period: 100cycles, warmup: 100cycles,
                                  settle_latency: 0.5, settle_rate: 0.5, stop_latency: 0.5, stop_rate: 0.5}}
  workload/tasks:
    - {topology: *mesh, link: *link, workload: {tasks: [{op: allreduce, size: 100032B},
       {op: compute, time: 1ms, name: first, stream: 1}]}}
    - {topology: *mesh, workload: {tasks: [{op: compute, time: 1ms}, {op: compute, time: 1ms}]}}
    - {topology: *mesh, accelerator: *h100, workload: {tasks: [{op: compute, flops: 1.0e+9}]}}
    - {topology: *mesh, link: *link, workload: {tasks: [{op: broadcast, size: 1MB}]}}
    - {topology: *mesh, workload: {tasks: [{op: allreduce, size: 1MB, ranks: 0-2}]}}
    - {topology: *pair, workload: {tasks: [{op: send, size: 1MB, ranks: 0, peer: 1},
       {op: receive, ranks: 1, peer: 0, name: first}]}}
    - {topology: *mesh, observer: {type: trace, path: out/trace.json},
       workload: {tasks: [{op: compute, time: 1ms}]}}
  workload/transformer:
    - &training {topology: *nodes, collective: {type: cluster}, network: {type: flow},
                 accelerator: *h100, workload: {<<: *model, tp: 2, cp: 2, dp: 2, pp: 2, sp: true,
                                                ranks: stages}}
    - {<<: *training, workload: {<<: *model, dp: 8, sharding: zero3, dp_overlap: true,
                                 rope: false}}
    - {<<: *training, workload: {<<: *model, dp: 2, num_experts: 4, moe_router_topk: 2,
                                 moe_shared_expert_intermediate_size: 512, sliding_window: 256}}
    - {<<: *training, workload: {<<: *model, tp: 2, pp: 2, ranks: all}}
    - {<<: *training, workload: {<<: *model, tp: 8, attention: unfused, tp_overlap: true, sp: true,
                                 node_ranks: 4,
                                 network_hop: 1ms, rendezvous: 1ms, eager_efficiency: 0.5,
                                 host_layer: 10ms}}
    - {<<: *training, workload: {<<: *model, tp: 2, attention: unfused, host_layer: 10ms}}
    - {<<: *training, workload: {<<: *model, search_gpus: 4, micro_batch: null}}

values:
  topology/*.sides: [2x2x2]
  topology/*.pitch: [1mm]
  topology/file.path: [triangle.csv]
  topology/schedule.path: [schedules/ring4.sccl.json, schedules/ring4.teccl.json]
  topology/dims.levels: [[{shape: ring, size: 5}]]
  link/*.class: [absent]
  link/die-to-die.reach: [1mm]
  network/*.injection: [1GB/s]
  faults/*.dead_links: [3-4]
  faults/*.slow_links: [3-4]
  faults/*.failing_links: [6-7]
  collective/file.path: [ring4.json]
  collective/hierarchical.levels: [direct]
  collective/optimal.runs: [1000000]
  collective/auto.plan_timeout: [1us]
  accelerator/systolic.config: [array.cfg]
  accelerator/systolic.*_sram: [64B]
  observer/trace.path: [out/other.json]
  observer/trace.slices: [10, 100, 1000]
  export/schedule.path: [out/other]
  workload/chakra.path: [other/t]
  workload/chakra.groups: [other/groups.json]
  workload/collective.*sizes: [[[0B, 4KiB], [8KiB, 0B]]]
  workload/collective.*group: [[0, 4, 8]]
  workload/collective.*group_s*: [3]
  workload/collective.also: [[{op: allgather}]]
  workload/dnn.layers: [networks/alexnet.yaml]
  workload/synthetic.digits: [16]
  workload/tasks.tasks: [[{op: compute, time: 2ms}]]
  workload/tasks.tasks.group: [[0, 2, 1], [0, 1, 2]]
  workload/tasks.tasks.after: [first]
  workload/tasks.tasks.name: [other]
  workload/transformer.*_pattern: [[1, 0]]
  workload/transformer.max_position_embeddings: [4096]
  workload/transformer.vary: [[tp, dp, micro_batch]]

limits:
  - link/*.class
  - link/die-to-die.reach
  - topology/kite-medium.*
  - topology/double-butterfly.*
  - topology/file.format
  - topology/mesh.lanes  # only its default is valid, which stored results list
  - faults/*.fail_at
  - faults/*.drop_isolated
  - collective/file.reroute
  - collective/auto.plan_timeout
  - workload/tasks.tasks.tag

diagnostics:
  - collective/tacos.time_synthesis
