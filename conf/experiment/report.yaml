# Redraws the run or sweep `source` as one HTML page.
_target_: spikecli.experiments.report.ReportExperiment
