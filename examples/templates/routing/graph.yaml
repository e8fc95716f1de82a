desim: 1
components:
  topology: {type: ring, ranks: 8}
  link:     {type: wire, bandwidth: 1GB/s, latency: 1us}
  routing:  {type: "@NAME@.so"}
  workload: {type: collective, op: send, root: 1, peer: 0, size: 1kB}
