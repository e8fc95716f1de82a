desim: 1
components:
  topology: {type: ring, ranks: 4}
  link:     {type: wire, bandwidth: 1GB/s}
  power:    {type: "@NAME@.so", link_energy: 1pJ/bit, static_power: 100mW}
  workload: {type: collective, op: send, root: 0, peer: 1, size: 1MB}
