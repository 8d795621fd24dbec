"""The limits that Linux's control groups, v1 and v2, put on this process.

Slurm and containers set them. A limit binds all the groups below its own, so every group from the
process's up to the root is read.
"""

import math
import os
import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path, PurePosixPath

_PROCESS = Path("/proc/self")
_NO_LIMIT = 2**62  # v1 writes "no limit" as 2⁶³ less a page.
# The usage counts these, but the kernel frees them before it kills. The fields `file` and `cache`
# would not do, as they include shared memory and tmpfs. In v1, only `total_…` covers subgroups.
_RECLAIMABLE_V1 = {"total_active_file", "total_inactive_file"}
_RECLAIMABLE_V2 = {"active_file", "inactive_file", "slab_reclaimable"}


def free_memory() -> float:
    """The bytes that the tightest group can still take, or infinity."""
    return min(map(_free_memory_of, _groups(_PROCESS, "memory")), default=math.inf)


def cpu_quota() -> float:
    """How many cores' worth of time the tightest group may use, or infinity."""
    return min(map(_cpu_quota_of, _groups(_PROCESS, "cpu")), default=math.inf)


def _free_memory_of(group: Path) -> float:
    if usage := _words(group / "memory.current"):
        # Past memory.high a group is not killed, but slowed almost to a stop.
        limits = _words(group / "memory.max") + _words(group / "memory.high")
        reclaimable = _RECLAIMABLE_V2
    elif usage := _words(group / "memory.usage_in_bytes"):
        limits, reclaimable = _words(group / "memory.limit_in_bytes"), _RECLAIMABLE_V1
    else:
        return math.inf
    words = _words(group / "memory.stat")
    counts = dict(zip(words[::2], words[1::2], strict=True))
    # In v1 this has the limits of the groups above a container's, which it cannot see.
    limits.append(counts.get("hierarchical_memory_limit", "max"))
    held = int(usage[0]) - sum(int(counts.get(name, 0)) for name in reclaimable)
    return max(0, min(map(_limit, limits)) - max(0, held))


def _cpu_quota_of(group: Path) -> float:
    words = _words(group / "cpu.max") or [
        *_words(group / "cpu.cfs_quota_us"),
        *_words(group / "cpu.cfs_period_us"),
    ]
    return _limit(words[0]) / int(words[1]) if len(words) == 2 else math.inf


def _limit(word: str) -> float:
    return int(word) if word != "max" and 0 <= int(word) < _NO_LIMIT else math.inf


@cache
def _groups(process: Path, controller: str) -> list[Path]:
    """The folders of the process's group for this controller, and of the groups above it."""
    memberships = (line.split(":", 2) for line in _text(process / "cgroup").splitlines())
    paths = {name: path for _, names, path in memberships for name in names.split(",")}
    name = controller if controller in paths else ""  # v2 lists no controller.
    if name not in paths:
        return []
    member = PurePosixPath(paths[name])
    for root, mount_point in _mounts(process, name):
        if member.is_relative_to(root) and ".." not in member.relative_to(root).parts:
            below = member.relative_to(root)
            return [Path(mount_point, group) for group in (below, *below.parents)]
    return []


def _mounts(process: Path, name: str) -> Iterator[tuple[str, str]]:
    """Each mount of this v1 controller, or of v2: the group that is at its top, and its place."""
    for line in _text(process / "mountinfo").splitlines():
        fields = [re.sub(r"\\([0-7]{3})", _unescaped, field) for field in line.split(" ")]
        kind, _, options = fields[fields.index("-") + 1 :][:3]
        if (kind == "cgroup" and name in options.split(",")) if name else kind == "cgroup2":
            yield fields[3], fields[4]


def _unescaped(octal: re.Match[str]) -> str:
    return chr(int(octal[1], 8))


def _words(path: Path) -> list[str]:
    return _text(path).split()


def _text(path: Path) -> str:
    """Empty on another system, and for a file that this group lacks."""
    try:
        return os.fsdecode(path.read_bytes())
    except OSError:
        return ""
