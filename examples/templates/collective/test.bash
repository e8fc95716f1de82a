#!/usr/bin/env bash
set -euo pipefail

# Verifies the schedule on many rank counts and topologies.
"$DESIM" verify ./@NAME@.so

# Ten steps of 1 MB at 50 GB/s, each with 1 us of latency, take 210 us.
"$DESIM" -g @NAME@.graph --format json | grep '"time_ps": 210000000,'
