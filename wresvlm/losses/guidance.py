"""WResVLM's losses on the embeddings of frozen encoders."""

from torch import Tensor
from torch.nn.functional import normalize


def text_loss(images: Tensor, texts: Tensor, temperature: float) -> Tensor:
    """Eq. 3 and 5: one minus the probability of the first text, for each image.

    Images are N x D unit vectors; texts are K x D, or N x K x D if each image has its own.
    """
    cosines = (images[:, None] * texts).sum(-1)  # not a matmul, which autocast would round to 8 bits of precision
    return 1 - (cosines / temperature).softmax(-1)[:, 0]


def semantic_loss(images: Tensor, pairs: Tensor, temperature: float) -> Tensor:
    """Eq. 5, as a mean over the images. Each has its positive and its negative text, or zeros, which add nothing."""
    return (text_loss(images, pairs, temperature) * pairs.flatten(1).any(1)).mean()


def feature_target(label: Tensor, original: Tensor) -> Tensor:
    """A mean of cosines with two tokens is one product with the mean of their directions."""
    return (normalize(label, dim=-1) + normalize(original, dim=-1)) / 2


def feature_loss(output: Tensor, target: Tensor) -> Tensor:
    """Eq. 4 over N x P x C patch tokens, averaged over the comparisons with the label and with the input."""
    return 1 - (normalize(output, dim=-1) * target).sum(-1).mean()
