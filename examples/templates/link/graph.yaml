desim: 1
components:
  topology: {type: fully-connected, ranks: 4}
  link:     {type: "@NAME@.so", wavelengths: 8, length: 10m}
  workload: {type: collective, op: send, root: 0, peer: 1, size: 1MB}
