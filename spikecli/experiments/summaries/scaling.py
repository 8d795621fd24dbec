"""Learning curves at a glance: each one's verdict, what that means, or why there is none."""

from spikecli.core.result import Result, Summary
from spikecli.core.words import in_words, joined
from spikecli.runs.summaries import summary_of

_MEANINGS = {
    "benign": "the noise is fitted, and the {} still falls towards 0",
    "tempered": "the noise is fitted, and the {} levels off above 0",
    "catastrophic": "the {} grows with n",
}
_MOST_REASONS = 4


def summarise_scaling(result: Result) -> Summary:
    table, measure = result.tables["rates"], result.labels["measure"]
    keys = [key for key in ("method", "d") if table[key].nunique() > 1]
    curves: dict[tuple[str, str], list[str]] = {}
    for row in table.to_dict("records"):
        verdict, reason = row["verdict"], str(row["evidence"])
        if verdict in _MEANINGS:  # Its evidence is the sizes behind it, and then any caveats.
            meaning = _MEANINGS[verdict].format(in_words(measure))
            reason = "; ".join([meaning, *reason.split("; ")[1:]])
        name = " ".join(f"{key}=" * (key != "method") + str(row[key]) for key in keys)
        curves.setdefault((verdict, reason), []).append(name)
    lines = [
        f"{verdict.capitalize()}{f' ({joined(names)})' * bool(keys)}: {reason}."
        for (verdict, reason), names in curves.items()
    ]
    if len(lines) > _MOST_REASONS:
        lines[_MOST_REASONS - 1 :] = ["rates.csv has the evidence for the other curves."]
    sizes = table["fitted_to"].astype("Int64")
    shared = sizes.notna().all() and sizes.nunique() == 1
    last = [f"The last size is n = {sizes.iloc[0]:,}."] if shared else []
    if table["verdict"].isin(list(_MEANINGS)).any():
        last.append("A verdict extrapolates, and is no proof.")
    lines += [" ".join(last)] * bool(last)
    draws = result.tables["scaling"]["repeat"].nunique()
    table = table.assign(draws=draws, substitutes=0, n=None if shared else sizes)
    names = ["verdict", "exponent", "n", measure, *result.measured]
    headlines = [measure, "verdict", "exponent", *result.measured]
    return summary_of("\n".join(lines), table, names, keys, headlines)
