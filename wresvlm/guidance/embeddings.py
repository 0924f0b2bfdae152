"""Image embeddings, kept in the cache: prompt learning and the fitted rater embed a photo once between them."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import Any

import torch

from wresvlm.core.hardware import compute_dtype
from wresvlm.data.images import Image
from wresvlm.guidance.raters.base import RaterContext
from wresvlm.guidance.views import View
from wresvlm.pretrained.image_text import ImageTextOptions

# Plain values that change whenever the pixels do, and a function that gives the pixels.
Picture = tuple[Any, Callable[[], Image]]


def picture_of(view: View) -> Picture:
    return view.content, view.read


def encoder_identity(options: ImageTextOptions, context: RaterContext) -> list[str]:
    return [options.require(), str(compute_dtype(context.device, context.precision))]


def embed(options: ImageTextOptions, pictures: Sequence[Picture], context: RaterContext) -> torch.Tensor:
    """N x D unit vectors on the CPU. Every rank must call this."""
    vectors = context.cache.map(
        "embedding images",
        encoder_identity(options, context),
        pictures,
        identify=lambda picture: picture[0],
        load=lambda: nullcontext(options.load(context.device, context.precision)),
        compute=lambda encoder, chunk: encoder.embed_photos([read() for _, read in chunk]).tolist(),
        chunk_size=1,  # so that callers who ask for different images still share those in common
    )
    return torch.tensor(vectors)
