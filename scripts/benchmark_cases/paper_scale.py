"""What a recipe would do on the paper's photos and two GPUs, worked out from its options."""

from pathlib import Path
from typing import Any, NamedTuple

from wresvlm.data.sampling import Batching
from wresvlm.engine.option_file import read_train_options

_GPUS = 2
_PHOTOS = {"haze": 2318, "rain": 2433, "snow": 2018}
_VIEWS_THAT_COVER_A_PHOTO = 6  # one of 640 x 480


class Amounts(NamedTuple):
    options: Any
    pairs: int  # in a step
    views: int
    warm_up_steps: int
    round_steps: int  # of all rounds
    panel_ratings: float
    panel_teacher_passes: float
    renewed_views: float


def at_paper_scale(recipe: Path) -> Amounts:
    options: Any = read_train_options(recipe, [])
    train, guidance = options.train, options.guidance
    per_photo = _VIEWS_THAT_COVER_A_PHOTO if guidance.views_per_photo == "all" else guidance.views_per_photo
    views, experts = per_photo * sum(_PHOTOS.values()), len(guidance.experts)
    others = sum(
        per_photo * _PHOTOS.get(each.get("weather"), sum(_PHOTOS.values())) for each in guidance.candidates.values()
    )
    # Before a later round, the last round's rater already knows the stored labels.
    panel = experts * (views + others) + (train.rounds - 1) * (2 * experts - 1) * views
    pairs, drawn = (
        _GPUS * each.batch_size_per_gpu for each in (Batching.stated_in(options.sets("train")), options.batching)
    )
    renewals = train.rounds * ((train.total_iter - 1) // guidance.rate_every) * (guidance.rate_every > 1)
    renewed = renewals * guidance.renewal.count(round(views * guidance.weathered_share), guidance.rate_every * drawn)
    warm_up = round(train.supervised_share * train.total_iter)
    return Amounts(
        options, pairs, drawn, warm_up, train.rounds * train.total_iter, panel, train.rounds * views + others, renewed
    )
