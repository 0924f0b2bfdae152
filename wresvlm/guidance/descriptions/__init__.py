"""For Eq. 5: each view in words, once under its weather and once without."""

from wresvlm.guidance.descriptions.checks import Pair
from wresvlm.guidance.descriptions.options import DescriptionOptions
from wresvlm.guidance.descriptions.stage import describe

__all__ = ["DescriptionOptions", "Pair", "describe"]
