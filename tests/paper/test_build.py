import json
import re
from dataclasses import replace

import pandas as pd
import pytest
from PIL import Image

from spikecli.cli import paper
from spikecli.core.errors import InputError, NumericalError
from spikecli.paper import build, gallery
from spikecli.paper.catalogue import entries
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


def test_only_what_is_missing_or_out_of_date_is_redone(tmp_path, monkeypatch, blank_plots):
    assert [status(tmp_path), status(tmp_path)] == ["made", "up to date"]
    (tmp_path / "fig2/plots/profile.pdf").unlink()
    assert [status(tmp_path), status(tmp_path)] == ["redrawn", "up to date"]
    (tmp_path / "fig2/profile.csv").unlink()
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
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(name)
        return [
            a != b for a, b in zip(before, build.code_digests.__wrapped__(tmp_path), strict=True)
        ]

    assert changed_by("kernels/radial.py") == [True, False]
    assert changed_by("paper/figure1.csv") == [True, False]
    assert changed_by("plots/style.py") == [False, True]
    assert changed_by("paper/claims.py") == [False, False]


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
    def run_job(settings, directory):
        if "figure=figI4" in settings.overrides:
            raise NumericalError("<diverged>")
        return real(settings, directory)

    real = build.run_job
    monkeypatch.setattr(build, "run_job", run_job)
    monkeypatch.setattr(paper, "entries", lambda _, quick: entries(["figI4", "figI3"], quick))
    monkeypatch.chdir(tmp_path)
    assert paper.main(["--quick"]) == 1
    folder = tmp_path / "outputs/paper-quick"
    page, claims = (folder / "index.html").read_text("utf-8"), pd.read_csv(folder / "claims.csv")
    assert "<h1>Mind the spikes, reproduced (reduced)" in page
    assert "&lt;diverged&gt;" in page
    assert "spikecli figure=figI3 n_test=2000" in page
    links = re.findall(r'(?:src|href)="(?!#|data:)([^"]+)"', page)
    assert "figI3/plots/parts.png" in links
    assert all((folder / link).exists() for link in links)
    assert list(claims.loc[claims["holds"], "source"]) == ["figI3"]
    facts = json.loads((folder / "paper.json").read_text())
    assert facts["statuses"] == {"failed": 1, "made": 1}
    assert 0.05 < facts["peak_memory_gb"] < 50


def test_one_figure_is_rendered_and_shrunk_for_the_gallery(tmp_path, monkeypatch):
    assert paper.main(["fig2", "--folder", str(tmp_path)]) == 0
    assert (tmp_path / "fig2/plots/profile.pdf").read_bytes().startswith(b"%PDF")
    monkeypatch.setattr(gallery, "entries", lambda _: [PROFILE])
    gallery.shrink(tmp_path, tmp_path / "images")
    with Image.open(tmp_path / "images/fig2.png") as image:
        assert (image.mode, image.height) == ("P", 550)


def test_an_unknown_name_is_refused():
    with pytest.raises(InputError, match="fig4 is no figure or preset"):
        entries(["fig4"])
