#!/usr/bin/env bash
set -euo pipefail

# 8 Mbit over one link take 8 uJ, and 4 ranks of 100 mW take 400 uJ in 1 ms.
"$DESIM" -g @NAME@.graph --format json | grep '"energy_J": 0.000408,'
