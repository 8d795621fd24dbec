import math

import pytest
import torch

import spikecli
from spikecli.config.overrides import prepare, values_of
from spikecli.core.errors import InputError
from spikecli.data import Formula

X = torch.tensor([[0.3, -0.4], [1.5, 2.0]], dtype=torch.float64)


@pytest.mark.parametrize(
    ("expression", "function"),
    [
        ("sin(3*x1)", lambda a, b: math.sin(3 * a)),
        ("-x1^2 + 2^-x2 / 3", lambda a, b: -(a**2) + 2**-b / 3),
        ("x2**3 * exp(-r)", lambda a, b: b**3 * math.exp(-math.hypot(a, b))),
        ("max(x2, 0) + atan2(x2, x1)", lambda a, b: max(b, 0) + math.atan2(b, a)),
        (" log(e) * cos(pi)", lambda a, b: -1),
        (0.5, lambda a, b: 0.5),
    ],
)
def test_values_and_gradients(expression, function):
    formula = Formula(expression)
    assert formula(X).tolist() == pytest.approx(
        [function(*row) for row in X.tolist()], rel=1e-14, abs=0
    )
    assert torch.autograd.gradcheck(formula, X.clone().requires_grad_())


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("__import__('os').getcwd()", "cannot have"),
        ("x1.numpy()", "cannot have"),
        ("x1[0]", "cannot have"),
        ("(lambda: 1)()", "cannot have"),
        ("'a' * 9", "cannot have"),
        ("sin(x1, out=x2)", "cannot have"),
        ("sin(*x1)", "cannot have"),
        ("x1 > 0", "cannot have"),
        ("1 << 99", "cannot have"),
        ("sin", "cannot have 'sin'"),
        ("x0 + 1", "cannot have 'x0'.* x1, x2"),
        ("1j", "cannot have '1j'"),
        ("9" * 400, "cannot have"),
        ("max(x1)", "must give max 2 values"),
        ("3x1", "cannot be read"),
        ("x1; x2", "cannot be read"),
        ("", "cannot be read"),
        ("9**9**9**9", "is inf"),
        ("log(x2)", "is nan at x2=-0.4"),
        ("-" * 1900 + "1", "nests more than 100"),
        ("(" * 900 + "1" + ")" * 900, "cannot be read"),
        ("x1+" * 700 + "1", "more than 2,000 characters"),
    ],
    ids=lambda text: text[:20],
)
def test_all_else_is_refused(expression, message):
    with pytest.raises(InputError, match=message):
        Formula(expression)(X)


def test_the_key_chooses_the_target_and_needs_no_inner_quotes():
    typed = prepare(["target.expression=x1,max(x1,x2)^2"], is_sweep=True)
    assert list(map(values_of, typed)) == [["formula"], ["x1", "max(x1,x2)^2"]]
    assert prepare(typed, is_sweep=True) == typed
    line = ["n=20", "n_test=50", "rho=1"]
    typed, built_in = spikecli.run(*line, "target.expression=(x1+x1)/2"), spikecli.run(*line)
    assert typed.metrics["excess_risk"] == built_in.metrics["excess_risk"]
    with pytest.raises(InputError, match="needs 3 coordinates"):
        spikecli.run("target=formula", 'target.expression="sin(x3)"')
