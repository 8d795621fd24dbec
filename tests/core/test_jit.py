import errno
import sys
from importlib import import_module

import pytest

from spikecli.core import jit

FILES = {
    "__init__": "",
    "constants": "FACTOR = 2",
    "helper": (
        "from spikecli.core.jit import compiled\n"
        "from .constants import FACTOR\n"
        "@compiled(forceinline=True)\n"
        "def scaled(x): return FACTOR * x\n"
    ),
    "outer": (
        "from spikecli.core.jit import compiled\n"
        "from cached import helper\n"
        "@compiled()\n"
        "def f(x): return helper.scaled(x) + 1\n"
    ),
    "unrelated": "",
}


@pytest.fixture
def package(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)  # It would miss an edit within a second.
    (tmp_path / "cached").mkdir()
    for name, text in FILES.items():
        (tmp_path / "cached" / f"{name}.py").write_text(text)
    return tmp_path / "cached"


def in_a_fresh_import(x=10):
    """f(x), and whether its machine code came from the disk."""
    jit._imports_digest.cache_clear()
    try:
        f = import_module("cached.outer").f
        return f(x), bool(f.stats.cache_hits)
    finally:
        for name in [name for name in sys.modules if name.partition(".")[0] == "cached"]:
            del sys.modules[name]


def test_the_cache_notices_an_edit_to_what_is_inlined_and_no_other(package):
    assert in_a_fresh_import() == (21, False)
    (package / "unrelated.py").write_text("FACTOR = 5")
    assert in_a_fresh_import() == (21, True)
    (package / "helper.py").write_text(FILES["helper"].replace("FACTOR * x", "FACTOR + x"))
    assert in_a_fresh_import() == (13, False)
    (package / "constants.py").write_text("FACTOR = 3")
    assert in_a_fresh_import() == (14, False)


@pytest.mark.parametrize("failing", ["os.replace", "tempfile.TemporaryFile"])
def test_a_full_disk_loses_no_result_and_leaves_no_stale_code(package, monkeypatch, failing):
    def refuse(*args, **kwargs):
        raise OSError(errno.EDQUOT, "Disk quota exceeded")

    assert in_a_fresh_import() == (21, False)
    (package / "constants.py").write_text("FACTOR = 3")
    with monkeypatch.context() as patch:
        patch.setattr(failing, refuse)
        assert in_a_fresh_import() == (31, False)
    assert in_a_fresh_import() == (31, False)
    assert in_a_fresh_import() == (31, True)


def test_a_damaged_cache_is_compiled_again(package):
    in_a_fresh_import()
    for path in package.rglob("*.nbc"):
        path.write_bytes(path.read_bytes()[:50])
    assert in_a_fresh_import() == (21, False)


def test_processes_that_compile_at_once_keep_each_others_code(package):
    """Each of the two sees an empty cache, and their files are then put together."""
    in_a_fresh_import(10)
    first = {path: path.read_bytes() for path in package.rglob("*.nb?")}
    for path in first:
        path.unlink()
    in_a_fresh_import(0.25)
    for path, content in first.items():
        path.write_bytes(content)
    assert [in_a_fresh_import(10), in_a_fresh_import(0.25)] == [(21, True), (1.5, True)]
