#!/usr/bin/env bash
# Runs the main job and a figure from the built wheel, far from the source tree.
set -euo pipefail
root=$PWD
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

.venv/bin/python -m build --outdir "$work" . > "$work/build.log" 2>&1 || { cat "$work/build.log"; exit 1; }
if grep "is absent from the" "$work/build.log"; then exit 1; fi
cd "$work"
# The new environment borrows the dependencies. A plain path skips the editable install's hook.
"$root/.venv/bin/python" -m venv --without-pip env
site='import sysconfig; print(sysconfig.get_path("purelib"))'
"$root/.venv/bin/python" -m pip --python env/bin/python install --quiet --no-deps ./*.whl
"$root/.venv/bin/python" -c "$site" > "$(env/bin/python -c "$site")/dependencies.pth"
env/bin/python -c 'import spikecli, sys; assert spikecli.__file__.startswith(sys.prefix)'

env/bin/spikecli kernel=spiky_laplace rho=1e-3
test -s outputs/*/*/metrics.json
test -s outputs/*/*/plots/fit.png
env/bin/spikecli figure=figI3 hydra.run.dir=figure
env/bin/spikecli experiment=report source=figure hydra.run.dir=report
test -s report/report.html
