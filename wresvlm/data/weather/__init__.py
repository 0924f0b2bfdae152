"""Synthetic haze, rain and snow on clear photos."""

from wresvlm.data.weather.synthesiser import Synthesiser

__all__ = ["Synthesiser"]
