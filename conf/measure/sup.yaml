# sup_risk: the largest |f - f*| on the test domain, with the training points in it.
_target_: spikecli.study.SupRisk
