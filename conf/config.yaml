# docs/reference/keys.md explains every key.
defaults:
  - _self_
  - dataset: sphere
  - task: ${spikecli.task_for:${dataset},${oc.select:estimator,none}}
  - target: linear
  - noise: gaussian
  - shift: none
  - activation: none
  - kernel: ${spikecli.kernel_for:${activation},${oc.select:dataset,null}}
  - spike: own
  - estimator: ${spikecli.estimator_for:${activation},${oc.select:kernel,null}}
  - schedule: ${spikecli.schedule_for:${oc.select:estimator,none}}
  - solver: auto
  - experiment: fit
  - figure: none
  - preset: none
  - launcher: none
  - override hydra/job_logging: file
  - override hydra/hydra_logging: none

n: 200
n_test: 10000
d: 1
seed: 0
repeats: 1
rho: auto
gamma: auto
theory:
  constant: 1.0
  alpha: 1.0
  target_smoothness: null
  smoothness: null
  dimension: null
  exponent: null
std: false
level: 0.95
measures: []
device: auto
threads: auto
plots: true
verbose: false
source: null
resume: null
objective: null

hydra:
  job:
    name: spikecli
    chdir: false
  # Microseconds keep apart the runs that start in one second.
  run:
    dir: outputs/${now:%Y-%m-%d}/${now:%H-%M-%S.%f}
  sweep:
    dir: outputs/${now:%Y-%m-%d}/${now:%H-%M-%S.%f}
    subdir: by_settings  # A sweep gives each job its directory.
