"""What would stop the program on Windows."""

import ast
import io
import re
import runpy
import sys
from pathlib import Path
from types import SimpleNamespace

import psutil

from spikecli.cli import main
from spikecli.core.portable import peak_bytes

ROOT = Path(__file__).parents[1]
POSIX_MODULES = {"fcntl", "grp", "pwd", "resource", "termios"}
POSIX_CALLS = {"fork", "getuid", "killpg", "sched_getaffinity", "sysconf", "uname", "SIGKILL"}


def lacks_encoding(call):
    """Windows would take its own code page."""
    name = getattr(call.func, "attr", None)
    has_encoding = any(keyword.arg == "encoding" for keyword in call.keywords)
    if name == "open":
        modes = [item.value for item in call.args[:1] if isinstance(item, ast.Constant)]
        is_text = not call.args or any("b" not in mode for mode in modes)
        return is_text and not has_encoding
    before_encoding = {"read_text": 0, "write_text": 1}.get(name)
    return len(call.args) == before_encoding and not has_encoding


def is_posix_only(node):
    if isinstance(node, ast.Import):
        return any(alias.name in POSIX_MODULES for alias in node.names)
    if isinstance(node, ast.ImportFrom):
        return node.module in POSIX_MODULES
    if isinstance(node, ast.Attribute):
        return node.attr in POSIX_CALLS
    return isinstance(node, ast.Call) and lacks_encoding(node)


def test_no_source_needs_posix_or_its_encoding():
    # Walking every file's tree would take seconds.
    words = re.compile("|".join([*POSIX_MODULES, *POSIX_CALLS, r"_text\(", r"\.open\("]))
    found = [
        f"{path.relative_to(ROOT)}:{node.lineno}"
        for path in [*ROOT.glob("spikecli/**/*.py"), *ROOT.glob("benchmarks/*.py")]
        if path.name != "portable.py" and words.search(path.read_text("utf-8"))
        for node in ast.walk(ast.parse(path.read_bytes()))
        if is_posix_only(node)
    ]
    assert not found


def test_the_peak_memory_is_in_bytes_on_every_system(monkeypatch):
    assert 0.9 * psutil.Process().memory_info().rss < peak_bytes() < psutil.virtual_memory().total
    monkeypatch.setitem(sys.modules, "resource", None)
    monkeypatch.setattr(psutil.Process, "memory_info", lambda _: SimpleNamespace(peak_wset=7))
    monkeypatch.setattr(sys, "platform", "win32")
    assert runpy.run_path(str(ROOT / "spikecli/core/portable.py"))["peak_bytes"]() == 7


def test_a_pipe_with_a_code_page_does_not_fail_a_finished_run(cli, monkeypatch):
    pipe = io.TextIOWrapper(io.BytesIO(), encoding="cp1252")
    monkeypatch.setattr(sys, "stdout", pipe)
    assert main(["-m", "n=9", "n_test=9", "rho=1", "plots=false", "hydra.sweep.dir=ρ"]) == 0
    assert rb"\u03c1" in pipe.buffer.getvalue()
