desim: 1
components:
  topology:   {type: ring, ranks: 4}
  link:       {type: wire, bandwidth: 10GB/s}
  collective: {type: ring}
  workload:   {type: "@NAME@.so", compute: 1ms, size: 4MB, iterations: 10}
