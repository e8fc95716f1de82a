#!/usr/bin/env bash
set -euo pipefail

# 16 ranks with an out-degree of 4 give 64 links. The diameter is 3.
report=$("$DESIM" check -g @NAME@.graph --format json)
grep '"links": 64,' <<<"$report"
grep '"diameter[a-z_]*": 3,' <<<"$report"

"$DESIM" -g @NAME@.graph
