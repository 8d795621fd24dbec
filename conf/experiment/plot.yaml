# Your own figure of the sweeps or runs in `source`, with intervals over seeds and repeats.
_target_: spikecli.experiments.plot.PlotExperiment
x: null # Each of these six names a setting, a metric, or a column of the jobs' tables.
y: null # Or a list of several. null: the excess risk, or for a file the test error.
hue: null
style: null
row: null
col: null
filter: null # Conditions such as 'kernel=laplace,gaussian n>=100'.
log_x: auto # true, false, or auto: where the values span a factor of 10, or x is like 16, 32, 64.
log_y: auto
statistic: mean # or median
table: auto # metrics, or one of the jobs' tables; auto takes the first that has the columns.
title: null # This and the next three may have mathematics, as in '$\rho$'.
xlabel: null
ylabel: null
names: {} # The words for a column or a value, as in +experiment.names.rho='$\rho$'.
size: null # [width,height], in inches.
xlim: null # [left,right]; either may be null.
ylim: null
