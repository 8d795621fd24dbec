"""A tolerance that a test states is the one that it is held to.

These comparisons accept the sum, or the larger, of a relative and an absolute tolerance. Where a
call gives only one, the other's default can be the wider by far: `assert_allclose(a, b,
atol=1e-12)` accepts an error of 1e-7 in values near 1.
"""

import ast
from pathlib import Path

import pytest

TESTS = Path(__file__).parent

# For each comparison: the tolerances that may be given by position, in their order, and for each
# tolerance the other one, if that one's default then stays in force and is not 0.
BOTH_WAYS = {"atol": "rtol", "rtol": "atol"}
COMPARISONS = {
    "assert_allclose": (["actual", "desired", "rtol", "atol"], {"atol": "rtol"}),
    "approx": (["expected", "rel", "abs"], {"rel": "abs"}),
    "allclose": (["a", "b", "rtol", "atol"], BOTH_WAYS),
    "isclose": (["a", "b", "rtol", "atol"], BOTH_WAYS | {"abs_tol": "rel_tol"}),
    "assert_frame_equal": ([], BOTH_WAYS),
    "assert_series_equal": ([], BOTH_WAYS),
}  # torch.testing.assert_close itself refuses one tolerance without the other.


def hidden_tolerances(source):
    """The line of each call whose default can hide its stated tolerance, and what it must add."""
    for call in ast.walk(ast.parse(source)):
        if isinstance(call, ast.Call):
            name = ast.unparse(call.func).rpartition(".")[2]
            positions, needs = COMPARISONS.get(name, ([], {}))
            given = {*positions[: len(call.args)], *(keyword.arg for keyword in call.keywords)}
            for stated, other in needs.items():
                if stated in given and other not in given:
                    yield call.lineno, other


def test_no_default_hides_a_stated_tolerance():
    faults = [
        f"{path.relative_to(TESTS.parent)}:{line}: give {other} too, such as {other}=0"
        for path in sorted(TESTS.rglob("*.py"))
        for line, other in hidden_tolerances(path.read_text("utf-8"))
    ]
    assert not faults, "\n".join(faults)


@pytest.mark.parametrize(
    ("call", "missing"),
    [
        ("np.testing.assert_allclose(a, b, atol=1e-12)", ["rtol"]),
        ("assert_allclose(a, b, 0, 1e-12)", []),
        ("assert_allclose(a, b, rtol=1e-12)", []),
        ("a == pytest.approx(b, rel=1e-15)", ["abs"]),
        ("a == approx(b, 1e-15)", ["abs"]),
        ("a == pytest.approx(b, abs=1e-15)", []),
        ("torch.allclose(a, b, rtol=1e-12)", ["atol"]),
        ("math.isclose(a, b, abs_tol=1e-12)", ["rel_tol"]),
        ("pd.testing.assert_frame_equal(a, b, atol=1e-12)", ["rtol"]),
    ],
)
def test_a_hidden_tolerance_is_found(call, missing):
    assert [other for _, other in hidden_tolerances(call)] == missing


def test_a_tiny_number_needs_a_tolerance_of_its_own():
    assert pytest.approx(3e-13, rel=1e-6, abs=0) != 1e-14
    with pytest.raises(pytest.fail.Exception, match="give rel and abs"):
        pytest.approx(3e-13)
