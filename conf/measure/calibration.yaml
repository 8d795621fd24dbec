# coverage_95 and test_nll: how well the predictive deviation describes the test errors.
_target_: spikecli.study.Calibration
