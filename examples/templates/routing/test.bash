#!/usr/bin/env bash
set -euo pipefail

# From rank 1 to rank 0 there are 7 hops of 1 us, and 1 kB takes 1 us to send.
"$DESIM" -g @NAME@.graph --format json | grep '"time_ps": 8000000,'

# With finite buffers, `desim check` proves that the routing cannot deadlock.
"$DESIM" check -g @NAME@.graph --set network.type=flit --format json | grep '"proved'
