# The training distribution, stretched along its coordinates.
_target_: spikecli.data.Stretched
factors: 2.0 # on every variance; or a list, whose last entry stands for all further coordinates
