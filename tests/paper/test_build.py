import html
import json
import os
import re
import shutil
from dataclasses import replace

import pandas as pd
import pytest
from PIL import Image

from spikecli.cli import paper
from spikecli.core.errors import InputError, NumericalError
from spikecli.paper import build, gallery, heatmaps
from spikecli.paper.catalogue import entries
from spikecli.paper.claims import Claim, below
from spikecli.paper.parallel import Processes
from spikecli.paper.quantities import of_metric
from spikecli.paper.report import write_report
from spikecli.plots import style

(PROFILE,) = entries(["fig2"])


@pytest.fixture
def blank_plots(monkeypatch):
    """Rendering takes most of a figure's time, and these tests ask only whether it happened."""

    def save(figures, folder):
        folder.mkdir(parents=True)
        for name in figures:
            (folder / f"{name}.png").touch()
            (folder / f"{name}.pdf").touch()

    monkeypatch.setattr(style, "save", save)


def status(folder, entry=PROFILE):
    return build.make(entry, folder).status


@pytest.mark.slow
def test_only_what_is_missing_or_out_of_date_is_redone(tmp_path, monkeypatch, blank_plots):
    assert [status(tmp_path), status(tmp_path)] == ["made", "up to date"]
    (tmp_path / "fig2/plots/profile.pdf").unlink()
    assert [status(tmp_path), status(tmp_path)] == ["redrawn", "up to date"]
    (tmp_path / "fig2/profile.csv").unlink()
    shutil.copytree(tmp_path / "fig2", tmp_path / ".fig2.unfinished/fresh")  # Of a killed run.
    assert status(tmp_path) == "made"
    numbers, _ = build.code_digests()
    monkeypatch.setattr(build, "code_digests", lambda: (numbers, "other plots"))
    assert status(tmp_path) == "redrawn"
    monkeypatch.setattr(build, "code_digests", lambda: ("other code", "other plots"))
    assert status(tmp_path) == "made"
    assert status(tmp_path, replace(PROFILE, reductions=("rho=2",))) == "made"
    assert [path.name for path in tmp_path.iterdir()] == ["fig2"]


def test_the_digests_tell_numbers_from_plots(tmp_path):
    def changed_by(name):
        before = build.code_digests.__wrapped__(tmp_path)
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(name)
        return [
            a != b for a, b in zip(before, build.code_digests.__wrapped__(tmp_path), strict=True)
        ]

    assert changed_by("kernels/radial.py") == [True, False]
    assert changed_by("paper/figure1.csv") == [True, False]
    assert changed_by("plots/style.py") == [False, True]
    assert changed_by("paper/claims.py") == [False, False]
    assert changed_by("paper/findings/topic.py") == [False, False]


def test_a_failed_run_and_a_foreign_folder_lose_nothing(tmp_path, blank_plots):
    status(tmp_path)
    with pytest.raises(InputError, match="rho=auto"):
        status(tmp_path, replace(PROFILE, reductions=("rho=auto",)))
    assert status(tmp_path) == "up to date"
    (tmp_path / "fig2" / build.STAMP).unlink()
    with pytest.raises(InputError, match="not this command's to replace"):
        status(tmp_path)
    assert (tmp_path / "fig2/profile.csv").exists()


def test_the_report_shows_what_was_made_and_what_failed(tmp_path, monkeypatch, blank_plots):
    def run_job(settings, *place):
        if "figure=figI4" in settings.overrides:
            raise NumericalError("<diverged>")
        return real(settings, *place)

    real = build.run_job
    monkeypatch.setattr(build, "run_job", run_job)
    monkeypatch.setattr(paper, "entries", lambda _, quick: entries(["figI4", "figI3"], quick))
    monkeypatch.chdir(tmp_path)
    assert paper.main(["--quick", "--processes=1"]) == 1
    folder = tmp_path / "outputs/paper-quick"
    page, claims = (folder / "index.html").read_text("utf-8"), pd.read_csv(folder / "claims.csv")
    assert "<h1>Mind the spikes, reproduced (reduced)" in page
    assert "&lt;diverged&gt;" in page
    assert "spikecli figure=figI3 n_test=2000" in page
    links = re.findall(r'(?:src|href)="(?!#|data:)([^"]+)"', page)
    assert "figI3/plots/parts.png" in links
    assert all((folder / link).exists() for link in links)
    assert list(claims.loc[claims["finding"] == "holds", "source"]) == ["figI3"]
    facts = json.loads((folder / "paper.json").read_text())
    assert facts["statuses"] == {"failed": 1, "made": 1}
    assert 0.05 < facts["peak_memory_gb"] < 50


@pytest.mark.parametrize(
    ("bound", "name", "needs_full_size", "flags", "status", "tally"),
    [
        (3, "rkhs_norm", False, [], 0, "2 of 2 claims hold."),
        (2, "rkhs_norm", False, [], 3, "1 of 2 claims hold (1 failing)."),
        (2, "rkhs_norm", True, [], 3, "1 of 2 claims hold (1 failing)."),
        (2, "rkhs_norm", False, ["--quick"], 3, "1 of 2 claims hold (1 failing)."),
        (2, "rkhs_norm", True, ["--quick"], 0, "1 of 2 claims hold (1 not judged)."),
        (3, "renamed", False, ["--quick"], 1, "1 of 2 claims hold (1 not measured)."),
    ],
)
def test_the_exit_status_says_what_was_found(
    tmp_path, monkeypatch, capsys, blank_plots, bound, name, needs_full_size, flags, status, tally
):
    """The norm is 2.59."""
    listed = [
        Claim("figI3", "The first", below(3), of_metric("rkhs_norm")),
        Claim("figI3", "The second", below(bound), of_metric(name), needs_full_size),
    ]
    monkeypatch.setattr("spikecli.paper.claims.claims", lambda: listed)
    monkeypatch.setattr(paper, "entries", lambda *_: entries(["figI3"], is_reduced=True))
    assert paper.main([*flags, "--folder", str(tmp_path)]) == status
    said = capsys.readouterr().out
    assert tally in said
    assert ("The second" in said) == bool(status)


@pytest.mark.slow
def test_the_report_opens_with_figure_1_and_has_each_claim_beside_its_figure(tmp_path, blank_plots):
    tiny = ("estimator.width=64", "schedule.epochs=3", "n_test=20")
    first, second = entries(["fig1", "figI3"], is_reduced=True)
    outcomes = [build.make(entry, tmp_path) for entry in (replace(first, reductions=tiny), second)]
    claims, _ = write_report(outcomes, tmp_path, is_reduced=False)
    page = html.unescape((tmp_path / "index.html").read_text("utf-8"))
    sections = dict(re.findall(r'<section id="(\w+)">(.*?)</section>', page, re.DOTALL))
    assert list(sections) == ["fig1", "claims", "figI3"]
    assert page.index('<img src="fig1/plots/fits.png"') < page.index("<li ")
    risk = outcomes[0].run.result().metrics["spiky_kernel.excess_risk"]
    assert f"<strong>{risk:.2g}</strong> with spikes (a)" in sections["fig1"]
    assert {"holds", "fails"} == set(claims.query("source == 'fig1'")["finding"])
    for row in claims.itertuples():
        places = [name for name, text in sections.items() if row.claim in text]
        assert set(places) == {row.source, *["claims"] * (not row.holds)} & set(sections)


def test_a_control_is_its_preset_with_other_settings():
    names = [entry.name for entry in entries([])]
    assert names[-3:] == ["spectrum", "spectrum_fits", "spectrum_small"]
    (full,), (reduced,) = entries(["path_small"]), entries(["path_small"], is_reduced=True)
    assert full.overrides == ["preset=path", "n=125", "n_test=500", "repeats=32"]
    assert reduced.overrides == ["preset=path", "n=25", "n_test=500", "repeats=2"]


@pytest.mark.slow
def test_one_figure_is_rendered_and_shrunk_for_the_gallery(tmp_path):
    assert paper.main(["fig2", "--folder", str(tmp_path)]) == 0
    assert (tmp_path / "fig2/plots/profile.pdf").read_bytes().startswith(b"%PDF")
    gallery.shrink(tmp_path, tmp_path / "images", ["fig2"])
    with Image.open(tmp_path / "images/fig2.png") as image:
        assert (image.mode, image.height) == ("P", 550)


@pytest.mark.slow
def test_processes_share_the_entries_and_keep_those_with_common_work_together():
    def where(entry, cores):
        return entry.name, os.getpid(), heatmaps._scores.get().setdefault("first", entry.name)

    processes = Processes(2)
    made = list(processes.map(where, entries(["figI1", "fig2", "figI15", "fig1", "figI16"])))
    firsts = {"fig1": "fig1", "figI1": "figI1", "fig2": "fig2"}
    assert {name: first for name, _, first in made} == firsts | {
        "figI15": "figI15",
        "figI16": "figI15",
    }
    assert os.getpid() not in {process for _, process, _ in made}
    assert processes.others_bytes > 1e7


def test_an_unknown_name_is_refused():
    with pytest.raises(InputError, match="fig4 is no figure or preset"):
        entries(["fig4"])
