# Waves of all frequencies: in H^t for every t below the smoothness, and for no other.
_target_: spikecli.data.Sobolev
smoothness: 1.0
seed: 0
