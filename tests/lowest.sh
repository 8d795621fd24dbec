#!/usr/bin/env bash
# Runs the main job, and pytest with these arguments, on the lowest versions that pyproject.toml
# admits. TORCH=<version> takes another torch, whose CUDA builds are several GB.
set -euo pipefail
env=build/lowest

floors() { sed -nE '/^dependencies/,/^precise/p' pyproject.toml | grep -oE '[a-z0-9_-]+>=[0-9.]+'; }
pins=$(floors | sed -E "s/>=/==/; ${TORCH:+s/^torch==.*/torch==$TORCH/}")
"${PYTHON:-python3}" -m venv "$env"
"$env/bin/pip" install --quiet --no-compile $pins hypothesis mpmath openpyxl pytest pytest-xdist -e .

rm -rf "$env/run"
"$env/bin/spikecli" kernel=spiky_laplace rho=1e-3 hydra.run.dir="$env/run"
test -s "$env/run/plots/fit.png"
"$env/bin/pytest" -q "$@"
