#!/usr/bin/env bash
set -euo pipefail

# A ring all-reduce takes 2 x 3/4 x 4 MB / 10 GB/s = 0.6 ms, so 10 iterations take 16 ms.
result=$("$DESIM" -g @NAME@.graph --format json)
grep '"time_ps": 16000000000,' <<<"$result"
grep '"exposed_communication_ps": 6000000000' <<<"$result"
