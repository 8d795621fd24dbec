"""The Guide's commands run, and the Reference matches conf/ and what runs leave."""

import re
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from omegaconf import OmegaConf

from docs.site.follow import GUIDE, follow
from spikecli.config.groups import BUILT_IN, GROUPS, options

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


@pytest.mark.slow
@pytest.mark.parametrize("page", sorted(GUIDE.glob("*.md")), ids=lambda page: page.name)
def test_a_page_of_the_guide_can_be_followed(cli, capsys, page):
    pictures = [picture for picture, _ in follow(page)]
    printed = capsys.readouterr()
    assert printed.out
    assert "no effect" not in printed.err
    assert len(pictures) == page.read_text("utf-8").count("![")
    sys.modules.pop("my_parts", None)


@pytest.mark.slow
def test_the_readme_can_be_followed_to_the_files_that_it_names(cli):
    rows = np.random.default_rng(0).normal(size=(40, 2))
    pd.DataFrame({"x": rows[:, 0], "y": rows.sum(axis=1)}).to_csv("my.csv", index=False)
    pd.DataFrame({"x": [0, 1]}).to_csv("new.csv", index=False)
    list(follow(ROOT / "README.md"))
    named = re.findall(r"`(\w+/[\w/]+\.(?:png|tex))`", (ROOT / "README.md").read_text("utf-8"))
    assert len(named) == 2
    assert all(Path(name).is_file() for name in named)


@pytest.mark.slurm
def test_the_cluster_sweeps_can_be_followed(cli):
    list(follow(GUIDE / "sweeps.md", on_cluster=True))
    assert len(list(Path().rglob("summary.csv"))) == 2


def test_every_picture_of_the_guide_is_shown():
    text = "".join(page.read_text("utf-8") for page in GUIDE.glob("*.md"))
    assert [path.name for path in (GUIDE / "images").iterdir() if path.name not in text] == []


def documented(page, heading=None):
    """The rows of a reference page's tables, as the code spans of each cell."""
    text = (ROOT / f"docs/reference/{page}.md").read_text("utf-8")
    if heading:
        text = text.split(f"# {heading}\n")[1].split("\n#")[0]
    rows = [re.split(r"(?<!\\)\|", line)[1:-1] for line in text.splitlines() if line[:3] == "| `"]
    return [[re.findall(r"`([^`]+)`", cell) for cell in row] for row in rows]


def named(page, heading=None):
    return {name for names, *_ in documented(page, heading) for name in names}


def test_the_reference_has_the_top_level_keys_with_their_defaults():
    config = OmegaConf.to_container(OmegaConf.load(BUILT_IN / "config.yaml"))
    actual = {key: value for key, value in config.items() if key not in ("defaults", "hydra")}
    listed = OmegaConf.from_dotlist(
        [f"{key[0]}={value[0]}" for key, value, _ in documented("keys", "Keys")]
    )
    assert OmegaConf.to_container(listed) == actual


@pytest.mark.parametrize("group", sorted(set(GROUPS) - {"figure", "preset", "launcher"}))
def test_the_reference_has_each_option_with_its_keys_and_defaults(group):
    rows = {names[0]: keys for names, keys, *_ in documented("keys", f"`{group}`")}
    # A row such as `dataset.ambient` gives a key that several options share, and its default.
    shared = {name.partition(".")[2]: rows.pop(name)[0] for name in list(rows) if "." in name}
    assert set(rows) == set(options(group))
    for name, path in options(group).items():
        content = OmegaConf.to_container(OmegaConf.load(path))
        content = content.get(group, content)  # An experiment may set top-level keys too.
        actual = {key: value for key, value in content.items() if key not in ("_target_", "spike")}
        listed = rows[name] + [f"{key}={value}" for key, value in shared.items() if key in actual]
        assert {key.partition("=")[0] for key in listed} == set(actual), name
        defaults = OmegaConf.from_dotlist([key for key in listed if "=" in key])
        assert OmegaConf.to_container(defaults).items() <= actual.items(), name


def test_the_reference_has_every_preset_launcher_and_measure():
    presets = {f"{group}={name}" for group in ("preset", "launcher") for name in options(group)}
    assert {name for name in presets if not name.endswith("=none")} <= named("keys", "Presets")
    assert set(options("measure")) <= named("keys", "`measure`")


@pytest.mark.slow
@pytest.mark.parametrize(
    "line",
    [
        "activation=relu n=5 n_test=5 repeats=2 estimator.width=9 schedule.epochs=2",
        "n=20 n_test=5 kernel.bandwidth=auto std=true",
        "dataset=digits dataset.n_train=40 dataset.n_test=20 noise=flip",
    ],
)
def test_the_reference_has_the_files_and_metrics_of_a_fit(cli, line):
    run = cli(line, plots=True)
    assert {path.name + "/" * path.is_dir() for path in run.path.iterdir()} <= named("files")
    assert set(run.metrics) <= named("metrics")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: f"{page.parent.name}/{page.name}")
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
