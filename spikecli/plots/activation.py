"""An activation and its Hermite coefficients."""

from matplotlib.figure import Figure

from spikecli.core.result import Result
from spikecli.plots.marks import add_title
from spikecli.plots.style import BLUE, ORANGE, panels


def draw_activation(result: Result) -> dict[str, Figure]:
    values, series = result.tables["activation"], result.tables["coefficients"]
    has_both_parts = "spike" in result.tables
    figure, axes = panels(1, 3 if has_both_parts else 2, height=2.0)
    axes[0].plot(values["x"], values["value"], color=BLUE, linewidth=0.7)
    axes[0].set(xlabel="x", ylabel="φ(x)", title="activation")
    if has_both_parts:
        middle = result.tables["spike"]
        axes[1].plot(middle["x"], middle["spike"], color=ORANGE, linewidth=0.7)
        axes[1].set(xlabel="x", title="its spike part, near 0")
    sizes = series["coefficient"].abs()
    axes[-1].plot(series["index"], sizes.where(sizes > 0), ".", color=BLUE, markersize=1.5)
    axes[-1].set_xscale("symlog", linthresh=1, linscale=1)
    axes[-1].set(xlabel="degree", title="|Hermite coefficient|", xlim=(-0.3, None))
    if sizes.any():
        axes[-1].set(yscale="log", ylim=(sizes.max() * 1e-8, sizes.max() * 3))
    if result.metrics.get("gamma"):
        add_title(figure, f"ρ = {result.metrics['rho']:g}, γ = {result.metrics['gamma']:g}")
    return {"activation": figure}
