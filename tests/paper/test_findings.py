"""The findings' presets compose, their claims name them, and `make findings` judges those."""

import html

import pandas as pd
import pytest
from PIL import Image

from spikecli.cli import paper
from spikecli.config.groups import options
from spikecli.config.settings import Settings
from spikecli.core.errors import InputError
from spikecli.core.result import Result
from spikecli.experiments.inputs import input_paths
from spikecli.experiments.job import check_job
from spikecli.paper import claims, findings, gallery
from spikecli.paper.catalogue import CONTROLS, THEOREMS, entries, finding_names, with_controls
from spikecli.paper.claims import Claim, Control, below, judge
from spikecli.paper.quantities import of_metric
from spikecli.plots import style


@pytest.mark.parametrize("name", finding_names())
@pytest.mark.slow
def test_a_findings_run_composes_and_passes_its_check(name):
    (entry,) = entries([name])
    settings = Settings.compose(*entry.overrides)
    if missing := [path for path in input_paths(settings) if not path.exists()]:
        pytest.skip(f"{missing[0]} is not installed")
    assert check_job(settings) == []
    assert entry.caption.endswith((".", "?"))


def test_every_claim_names_presets_and_every_preset_has_a_claim():
    sources = [name for claim in findings.claims() for name in claim.sources.split()]
    claimed = {entry.file.stem for entry in entries(sources)}
    assert claimed == set(options("preset")) - {"none", *THEOREMS}
    assert not findings.controls().keys() & {*options("preset"), *options("figure"), *CONTROLS}
    texts = [claim.text for claim in (*claims.claims(), *findings.claims())]
    assert len(set(texts)) == len(texts)


def test_the_findings_stay_out_of_the_paper():
    assert not {entry.name for entry in entries([])} & set(finding_names())


def test_a_claim_on_an_empty_run_is_not_measured():
    table = judge(dict.fromkeys(finding_names(), Result({})), listed=findings.claims())
    assert set(table["finding"]) == {"not measured"}


def test_a_preset_brings_its_controls():
    assert with_controls(["fig2", "path"]) == ["fig2", "path", "path_fits", "path_small"]
    assert "features_small_steps" in with_controls(["features"])


@pytest.fixture
def topic(monkeypatch):
    """One finding, on a tiny control, whose first claim holds and whose second fails."""

    def save(figures, folder):
        folder.mkdir(parents=True)
        for name in figures:
            Image.new("RGB", (3, 2)).save(folder / f"{name}.png")

    control = Control("robustness", "experiment=fit n=9 n_test=9 repeats=1", "A tiny fit.")
    listed = [Claim("tiny", f"Below {n}", below(n), of_metric("n_train")) for n in (10, 9)]
    monkeypatch.setattr(style, "save", save)
    monkeypatch.setattr(findings, "claims", lambda: listed)
    monkeypatch.setattr(findings, "controls", lambda: {"tiny": control})
    monkeypatch.setattr(paper, "finding_names", lambda: ["tiny"])
    return listed


def test_the_findings_have_their_own_report_and_share_their_runs(tmp_path, capsys, topic):
    assert paper.main(["--findings", "--folder", str(tmp_path)]) == 3
    assert list(pd.read_csv(tmp_path / "findings.csv")["finding"]) == ["holds", "fails"]
    page = html.unescape((tmp_path / "findings.html").read_text("utf-8"))
    assert all(words in page for words in ("<h1>Findings", "A tiny fit.", 'href="findings.json"'))
    assert not (tmp_path / "index.html").exists()
    capsys.readouterr()

    assert paper.main(["tiny", "--folder", str(tmp_path)]) == 0
    said = " ".join(capsys.readouterr().out.split())
    assert all(words in said for words in ("up to date", "Below 10", "1 of 2 claims hold"))
    topic.pop()
    assert paper.main(["--findings", "--folder", str(tmp_path)]) == 0


def test_a_presets_picture_is_its_only_plot_or_the_one_named(tmp_path):
    sizes = {"width/risk": 1, "width/width": 2, "pinning/any": 3, "features/a": 4, "features/b": 5}
    for name, size in sizes.items():
        plot = tmp_path / f"{name.replace('/', '/plots/')}.png"
        plot.parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (size, 1)).save(plot)
    images = tmp_path / "images"
    gallery.shrink(tmp_path, images, ["width", "pinning", "features_small_steps"])
    assert {path.stem for path in images.iterdir()} == {"width", "pinning"}
    with Image.open(images / "width.png") as image:
        assert image.width == sizes["width/width"]
    for name, count in (("features", 2), ("depth", 0)):
        with pytest.raises(InputError, match=f"has {count} plots"):
            gallery.shrink(tmp_path, images, [name])
