# Take the kernel's spike away.
_target_: null
