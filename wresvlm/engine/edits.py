"""What changed between a run and its resume. Each edit is obeyed or refused by name, never ignored."""

from typing import Any

from wresvlm.core import ranks
from wresvlm.core.console import log
from wresvlm.core.errors import UserError, listing
from wresvlm.core.files import fingerprint, plain
from wresvlm.models.base import Method
from wresvlm.models.options import TrainOptions

_FIXED = "model_type", "network_g", "manual_seed", "path:pretrain_network_g"
# Options that a state of an earlier release lacks, with the values that give that release's behaviour.
_ADDED = {"encoders_every": 1, "real_share": 0, "point_sampled": False, "collage": 0, "crossing": 4}


def _flatten(value: Any, path: str = "") -> dict[str, Any]:
    if not isinstance(value, dict):
        return {} if value is None else {path: value}
    children = (_flatten(child, f"{path}:{key}" if path else str(key)) for key, child in value.items())
    return {key: leaf for child in children for key, leaf in child.items()}


def describe_setting(options: TrainOptions, method: Method) -> dict[str, Any]:
    """What a state remembers of its run, to be compared on a resume."""
    facts = method.run.facts
    images = {
        key: f"{len(each.samples)} with fingerprint "
        + fingerprint([name + "".join(facts[path].digest for path in paths if path) for name, *paths in each.samples])
        for sets in method.run.sets.values()
        for key, each in sets.items()
    }
    return {
        "values": _flatten(plain(options) | {"images": images, "number of ranks": ranks.count()} | method.setting()),
        "phases": [(phase.name, phase.steps) for phase in method.phases],
    }


def _check_phases(before: list[tuple[str, int]], now: list[tuple[str, int]], phase: int, step: int) -> None:
    name = before[phase][0]
    if now[:phase] != before[:phase] or [each for each, _ in now[phase : phase + 1]] != [name] or now[phase][1] < step:
        plans = (", ".join(f"{each} {steps}" for each, steps in plan) for plan in (before, now))
        raise UserError(
            f"cannot resume at step {step} of '{name}': train:total_iter or the rounds or stages were edited in a way "
            "that changes steps already taken (then: {}; now: {}). Undo the edit, or start a new run from these "
            "weights with path:pretrain_network_g".format(*plans)
        )


def check_edits(state: dict[str, Any], setting: dict[str, Any], method: Method) -> list[str]:
    """Refuses what cannot be obeyed, and returns the key paths that changed."""
    before, now = state["setting"]["values"], setting["values"]
    before = {key: _ADDED[name] for key in now if (name := key.rpartition(":")[2]) in _ADDED} | before
    edits = {
        key: f"{key}: {before.get(key)} -> {now.get(key)}" for key in before | now if before.get(key) != now.get(key)
    }
    if "path:pretrain_network_g" not in now:
        edits.pop("path:pretrain_network_g", None)
    fixed = *_FIXED, *method.fixed_options, *(f"train:optim_{key}:type" for key in method.networks)
    if refused := [edit for key, edit in edits.items() if f"{key}:".startswith(tuple(f"{each}:" for each in fixed))]:
        raise UserError(f"these cannot change on a resume; undo them, or start a new run:{listing(refused)}")
    _check_phases(state["setting"]["phases"], setting["phases"], state["progress"]["phase"], state["progress"]["step"])
    if edits:
        log.warning(f"resuming with these changes:{listing(edits.values(), 30)}")
    return list(edits)
