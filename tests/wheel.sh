#!/usr/bin/env bash
# Runs the main job far from the source tree, installed from a wheel and from a git URL.
set -euo pipefail
root=$PWD
python=$root/.venv/bin/python
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

"$python" -m build --outdir "$work" . > "$work/build.log" 2>&1 || { cat "$work/build.log"; exit 1; }
if grep "is absent from the" "$work/build.log"; then exit 1; fi

# Install $2 into a new environment in the folder $1, go there, and run the main job.
run_main_job() {
    mkdir "$work/$1"
    cd "$work/$1"
    "$python" -m venv --without-pip env
    "$python" -m pip --python env/bin/python install --quiet --no-deps "$2"
    # It borrows the dependencies. Plain paths skip the editable install's hook.
    "$python" -c 'import numpy, pathlib; print(pathlib.Path(numpy.__file__).parents[1])' \
        > "$(env/bin/python -c 'import site; print(site.getsitepackages()[0])')/dependencies.pth"
    env/bin/python -c 'import spikecli, sys; assert spikecli.__file__.startswith(sys.prefix)'
    env/bin/spikecli kernel=spiky_laplace rho=1e-3
    test -s outputs/*/*/metrics.json
    test -s outputs/*/*/plots/fit.png
}

# This takes the last commit, so it also finds a file that was never added.
run_main_job git "git+file://$root@$(git rev-parse HEAD)"

run_main_job wheel "$work"/*.whl
env/bin/spikecli figure=figI3 hydra.run.dir=figure
env/bin/spikecli experiment=report source=figure hydra.run.dir=report
test -s report/report.html
