"""FADE, the fog density of Choi et al. (2015), from the `iqa` extra."""

import math
from importlib.metadata import version

import numpy as np

from wresvlm.core.errors import import_extra
from wresvlm.core.registry import METRICS
from wresvlm.metrics.base import Case, Formula, Metric, MetricContext

_LEAST_SIDE = 16  # two patches


@METRICS.register
def calculate_fade(context: MetricContext, /) -> Metric:
    pyfade = import_extra("pyfade", "iqa")

    def density(case: Case) -> float:
        if min(case.image.shape[:2]) < _LEAST_SIDE:
            return math.nan
        with np.errstate(all="ignore"):
            return float(pyfade.fade_array(case.image))

    protocol = f"fog density, by fade-python {version('fade-python')}; darkening an image also lowers it"
    return Formula(density, protocol, "lower")
