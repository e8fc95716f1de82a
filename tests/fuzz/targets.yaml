# What fuzz.c does with an input: saves it as `file`, and then checks the graph `check`, runs
# `command`, or else reads it as a graph. `seeds` are patterns in the source tree.
graph: {file: in.graph, seeds: "examples/*.graph"}
msgpack: {file: in.msgpack, seeds: "tests/fuzz/seeds/*.msgpack"}
edges:
  file: in.csv
  seeds: tests/fuzz/seeds/edges*.csv
  check: {components: {topology: {type: file, path: in.csv}, network: {type: packet}}}
anynet:
  file: in.anynet
  seeds: tests/fuzz/seeds/*.anynet
  check: {components: {topology: {type: file, path: in.anynet}, network: {type: packet}}}
layers:
  file: in.csv
  seeds: tests/fuzz/seeds/layers*.csv
  check:
    components:
      topology: {type: fully-connected, ranks: 1}
      accelerator: {type: systolic}
      workload: {type: dnn, layers: in.csv}
scalesim:
  file: in.cfg
  seeds: tests/fuzz/seeds/scalesim.cfg
  check: {components: {accelerator: {type: systolic, config: in.cfg}}}
msccl: {file: in.xml, seeds: "examples/schedules/*.xml", command: verify, operand: in.xml}
schedule: {file: in.json, seeds: "examples/schedules/*.json", command: verify, operand: in.json}
stages: {file: in.json, seeds: "tests/fuzz/seeds/stages-*.json", command: verify, operand: in.json}
chakra:
  file: in.0.et
  seeds: tests/fuzz/seeds/*.et
  check: {components: {topology: {type: ring, ranks: 2}, workload: {type: chakra, path: in}}}
model:
  file: in.yaml
  seeds: examples/training/*b.yaml
  command: train
  operand: in.yaml
  options: {hardware: training/h100-cluster.yaml, micro_batch: 1, global_batch: 2}
hardware:
  file: in.yaml
  seeds: examples/training/*-cluster.yaml
  command: train
  operand: training/llama3-8b.yaml
  options: {hardware: in.yaml, micro_batch: 1, global_batch: 2, dp: 2}
booksim:
  {file: in.cfg, seeds: "examples/*.cfg", command: booksim, operand: in.cfg, print_graph: yes}
study:
  {file: in.study, seeds: "examples/*.study", command: sweep, operand: in.study, print_graph: yes}
runs:
  file: in.csv
  seeds: examples/training/runs.csv
  command: train
  options: {runs: in.csv, hardware: training/a100-cluster.yaml}
