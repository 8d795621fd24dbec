# A sum of one function of each of the first few coordinates, with no linear part.
_target_: spikecli.data.MultiIndex
directions: 2  # the coordinates that it depends on
link: abs  # abs, square or cubic
gain: 1.0  # the factor on a coordinate; 1 suits dataset=gaussian, and sqrt(d + 1) the sphere
