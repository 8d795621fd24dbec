"""The keys that conf/ has gained, each with the value that gives the behaviour from before it.

A stored run or sweep that lacks such a key gets that value, whatever today's default is. A job's
name leaves out the key wherever it has that value, so no finished job loses its name.

To add a key or a group, put it in conf/ and append one entry to `ADDED`:

    Added("folds", 1)                                             # in config.yaml
    Added("dataset.n_train", None, owners=("spikecli.data.File",))  # in an option's file
    Added("task", {"_target_": "spikecli.data.Regression"}, option="regress")  # a group

- A top-level key also needs its `Key` in `Settings`. A class's own default for a new argument must
  give the old behaviour, since stored models and users' option files lack that argument.
- A new option needs no entry. List its file in tests/fixtures/first_keys.yaml.
- The default of an existing key stays. It may come to depend on a newer setting through a resolver,
  `${spikecli.<name>:...}`, that gives the old value otherwise: a job's name uses the result.
- Never edit or reorder an entry that has been released.

tests/config/test_added_keys.py fails on a key in conf/ that none of this accounts for.
"""

import copy
import json
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from spikecli.core.checks import flattened, whole_as_int


class Added(NamedTuple):
    """One key or group that was added after format 1.

    Attributes:
        key: the dotted key, or the group's name.
        old: the value that gives the earlier behaviour. For a group, the content of `option`'s
            file as it was first written.
        owners: for a key in an option's file, the `_target_` of each option that gained it.
        option: for a group, the option that gives the earlier behaviour.
    """

    key: str
    old: Any
    owners: tuple[str, ...] = ()
    option: str | None = None

    @property
    def name(self) -> str:
        """The last part of the key."""
        return self.key.rpartition(".")[2]

    @property
    def label(self) -> str:
        """How run.json and sweep.json list this entry."""
        return " ".join([self.key, *self.owners])

    def holder(self, settings: dict[str, Any]) -> dict[str, Any] | None:
        """The mapping within `settings` where the key belongs, or None if it does not apply."""
        node: Any = settings
        for name in self.key.split(".")[:-1]:
            node = node.get(name) if isinstance(node, dict) else None
        applies = isinstance(node, dict) and (
            not self.owners or node.get("_target_") in self.owners
        )
        return node if applies else None

    def is_old_in(self, settings: dict[str, Any]) -> bool:
        """Whether `settings` hold this key at its old value."""
        holder = self.holder(settings) or {}
        return self.name in holder and canonical(holder[self.name]) == canonical(self.old)


ADDED: list[Added] = [
    Added("task", {"_target_": "spikecli.data.Regression"}, option="regress"),
    Added("dataset.n_train", None, owners=("spikecli.data.File",)),
    Added("dataset.n_test", None, owners=("spikecli.data.File",)),
    Added("adapt_bandwidth", False),
    Added("dataset.missing_values", None, owners=("spikecli.data.File",)),
    Added("dataset.categories", [], owners=("spikecli.data.File",)),
    Added("dataset.date_order", "auto", owners=("spikecli.data.File",)),
    Added("dataset.sheet", None, owners=("spikecli.data.File",)),
    Added("dataset.test_sheet", None, owners=("spikecli.data.File",)),
    Added("std", False),
    Added("experiment.probes", 0, owners=("spikecli.experiments.scaling.ScalingExperiment",)),
    Added("objective", None),
    Added("experiment.along", None, owners=("spikecli.experiments.path.PathExperiment",)),
    Added("experiment.ends", None, owners=("spikecli.experiments.path.PathExperiment",)),
    Added(
        "kernel.scales",
        None,
        owners=tuple(
            f"spikecli.kernels.{name}"
            for name in ("Gaussian", "Laplace", "Matern", "ReluNNGP", "ReluNTK")
        ),
    ),
    *(
        Added(
            f"schedule.{key}",
            old,
            owners=("spikecli.networks.GD", "spikecli.networks.SGD", "spikecli.networks.Adam"),
        )
        for key, old in (("weight_decay", 0.0), ("until_train_mse", None), ("loss", "mse"))
    ),
    Added("estimator.depth", 2, owners=("spikecli.methods.NetworkLimit",)),
    Added("estimator.spike_layers", "all", owners=("spikecli.methods.NetworkLimit",)),
    Added("estimator.parametrization", "ntk", owners=("spikecli.methods.NetworkMethod",)),
    Added("estimator.twin", True, owners=("spikecli.methods.NetworkMethod",)),
    Added("measures", []),
]


def canonical(value: Any) -> str:
    """The same JSON for the same settings, in whatever order and whether 1 or 1.0 was typed."""
    return json.dumps(whole_as_int(json.loads(json.dumps(value))), sort_keys=True)


def added_since(stored: Mapping[str, Any]) -> list[Added]:
    """The entries that are newer than a run.json or a sweep.json."""
    return [added for added in ADDED if added.label not in stored.get("added_keys", [])]


def known_labels(newer: Sequence[Added]) -> list[str]:
    """What to store as "added_keys", so that `added_since` gives `newer` and later entries."""
    return [added.label for added in ADDED if added not in newer]


def completed(settings: dict[str, Any]) -> dict[str, Any]:
    """A copy of stored settings, with the old value of each key that they lack."""
    settings = copy.deepcopy(settings)
    for added in ADDED:
        if (holder := added.holder(settings)) is not None:
            holder.setdefault(added.name, copy.deepcopy(added.old))
    return settings


def completed_values(values: dict[str, Any]) -> dict[str, Any]:
    """As `completed`, for a job's settings by dotted key, in which a group names its option."""
    values = dict(values)
    for added in ADDED:
        owner = values.get(f"{added.key.rpartition('.')[0]}._target_")
        if not added.owners or owner in added.owners:
            chosen = {added.key: added.option} if added.option else {}
            values = flattened({added.key: added.old}) | chosen | values
    return values


def without_old_values(settings: dict[str, Any]) -> dict[str, Any]:
    """A copy of the settings, without each added key that has its old value."""
    settings = copy.deepcopy(settings)
    for added in reversed(ADDED):  # A group's later keys go first, and then the group.
        if (holder := added.holder(settings)) and added.is_old_in(settings):
            del holder[added.name]
    return settings
