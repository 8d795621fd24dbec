_target_: spikecli.paper.heatmaps.Heatmaps
# A number for rho or gamma replaces its list.
rhos: [0.01, 0.1, 0.5, 1, 10, 100]
gammas: [1.0e-5, 0.001, 0.005, 0.01, 0.05]
