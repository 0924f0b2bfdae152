import torch

from tests.support.helpers import scene
from wresvlm.data.images import to_tensor
from wresvlm.guidance.encoders import FeatureTargets


def test_feature_targets_are_kept_until_the_label_changes():
    encoded = []
    targets = FeatureTargets(lambda images: encoded.append(images) or images.flatten(2), megabytes=1).remembered
    one, other = to_tensor([scene(0)]), to_tensor([scene(1)])
    first = targets(["view"], ["a"], one, one)
    assert torch.equal(targets(["view"], ["a"], one, one), first)
    assert not torch.equal(targets(["view"], ["b"], other, one), first)
    assert len(encoded) == 2
