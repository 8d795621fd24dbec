"""The manual's commands run, and its reference matches conf/."""

import re
import shlex
import sys
from pathlib import Path

import pytest
from omegaconf import OmegaConf

from spikecli.cli import main
from spikecli.config.groups import BUILT_IN, GROUPS, options

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
REFERENCE = (ROOT / "docs/reference/keys.md").read_text("utf-8")
BLOCK = re.compile(
    r"(?:`(?P<file>[\w/.]+)`:\n\n)?```(?P<language>\w+)\n(?P<text>.*?)```", re.DOTALL
)


def follow(page, capsys, on_cluster=False):
    """Do as the page says, and return the number of steps."""
    steps = 0
    for block in BLOCK.finditer((ROOT / "docs/guide" / page).read_text("utf-8")):
        if ("launcher=slurm" in block["text"]) != on_cluster:
            continue
        steps += 1
        if block["file"]:
            Path(block["file"]).parent.mkdir(parents=True, exist_ok=True)
            Path(block["file"]).write_text(block["text"], "utf-8")
        elif block["language"] == "python":
            exec(block["text"], {})
        else:
            for line in block["text"].splitlines():
                program, *arguments = shlex.split(line)
                assert (program, main(arguments)) == ("spikecli", 0), line
                assert "no effect" not in capsys.readouterr().err, line
    return steps


@pytest.mark.slow
@pytest.mark.parametrize(
    "page", ["your-network.md", "first-runs.md", "sweeps.md", "configuration.md", "python.md"]
)
def test_a_page_can_be_followed(cli, capsys, page):
    assert follow(page, capsys) >= 3
    sys.modules.pop("my_parts", None)


@pytest.mark.slurm
def test_the_cluster_sweeps_can_be_followed(cli, capsys):
    assert follow("sweeps.md", capsys, on_cluster=True) == 1


def documented(heading):
    """The rows of the table under a heading of the reference, as the code spans of each cell."""
    section = REFERENCE.split(f"# {heading}\n")[1].split("\n#")[0]
    rows = [line.split("|")[1:-1] for line in section.splitlines() if line.startswith("| `")]
    return [[re.findall(r"`([^`]+)`", cell) for cell in row] for row in rows]


def test_the_reference_has_the_top_level_keys_with_their_defaults():
    config = OmegaConf.to_container(OmegaConf.load(BUILT_IN / "config.yaml"))
    actual = {key: value for key, value in config.items() if key not in ("defaults", "hydra")}
    listed = OmegaConf.from_dotlist(
        [f"{key[0]}={value[0]}" for key, value, _ in documented("Keys")]
    )
    assert OmegaConf.to_container(listed) == actual


@pytest.mark.parametrize("group", sorted(set(GROUPS) - {"figure", "preset", "launcher"}))
def test_the_reference_has_each_option_with_its_keys_and_defaults(group):
    listed = {names[0]: keys for names, keys, *_ in documented(f"`{group}`")}
    assert set(listed) == set(options(group))
    for name, path in options(group).items():
        content = OmegaConf.to_container(OmegaConf.load(path))
        content = content.get(group, content)  # An experiment may set top-level keys too.
        actual = {key: value for key, value in content.items() if key not in ("_target_", "spike")}
        assert {key.partition("=")[0] for key in listed[name]} == set(actual), name
        defaults = OmegaConf.from_dotlist([key for key in listed[name] if "=" in key])
        assert OmegaConf.to_container(defaults).items() <= actual.items(), name


def test_the_reference_has_every_preset_and_launcher():
    listed = {name for names, *_ in documented("Presets") for name in names}
    presets = {f"{group}={name}" for group in ("preset", "launcher") for name in options(group)}
    assert {name for name in presets if not name.endswith("=none")} <= listed


@pytest.mark.slow
def test_the_reference_has_the_files_and_metrics_of_a_fit(cli):
    run = cli("activation=relu n=5 n_test=5 repeats=2 estimator.width=9 schedule.epochs=2", True)
    files = {name for names, _ in documented("What a run leaves") for name in names}
    assert {path.name + "/" * path.is_dir() for path in run.path.iterdir()} <= files
    metrics = {name for names, _ in documented("Metrics of a fit") for name in names}
    assert set(run.metrics) | set(cli("n=20 n_test=5 kernel.bandwidth=auto").metrics) <= metrics


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
