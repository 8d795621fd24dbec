# Smooth, with compact support around the ball's centre or the south pole.
_target_: spikecli.data.Bump
radius: 0.8
