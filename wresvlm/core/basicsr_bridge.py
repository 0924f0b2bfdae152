"""The `basicsr` extra: its registered networks, losses and metrics, usable by name."""

import sys
from collections.abc import Callable
from importlib import import_module
from importlib.util import find_spec
from typing import Any


def basicsr_entries(registry: str) -> dict[str, Callable[..., Any]]:
    """One of BasicSR's registries, or nothing if it is not installed."""
    if find_spec("basicsr") is None:
        return {}
    # basicsr 1.4.2 takes one function from a module that torchvision has since removed.
    functional = import_module("torchvision.transforms.functional")
    sys.modules.setdefault("torchvision.transforms.functional_tensor", functional)
    return dict(getattr(import_module("basicsr.utils.registry"), registry))
