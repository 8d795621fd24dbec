# Uniform on S^d in R^(d+1); d=1 is the circle.
_target_: spikecli.data.Sphere
