"""Raters: each says how free of weather an image looks."""

from wresvlm.guidance.raters.base import Rater, RaterContext

__all__ = ["Rater", "RaterContext"]
