# The labels are pure noise.
_target_: spikecli.data.Zero
