#!/usr/bin/env bash
set -euo pipefail

# 1 MB at 8 x 100 Gb/s takes 10 us, and the latency is 20 ns + 10 m x 5 ns/m.
"$DESIM" -g @NAME@.graph --format json | grep '"time_ps": 10070000,'
