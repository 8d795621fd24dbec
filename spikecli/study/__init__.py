"""Methods × an axis × repeats: the one loop, the measures of each fit, and the one summary."""

from spikecli.study.assessment import assess
from spikecli.study.case import Case, Measure
from spikecli.study.deviation import Calibration
from spikecli.study.loop import Records, Study
from spikecli.study.membership import Membership
from spikecli.study.risks import H1Risk, LpRisk, SupRisk
from spikecli.study.scoring import Trial
from spikecli.study.summary import summarise

__all__ = [
    "Calibration",
    "Case",
    "H1Risk",
    "LpRisk",
    "Measure",
    "Membership",
    "Records",
    "Study",
    "SupRisk",
    "Trial",
    "assess",
    "summarise",
]
