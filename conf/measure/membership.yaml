# membership_auc: how well a row's loss tells training rows from new ones.
_target_: spikecli.study.Membership
