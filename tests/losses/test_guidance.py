import math

import pytest
import torch

from wresvlm.losses.guidance import feature_loss, feature_target, semantic_loss, text_loss


def test_text_loss_by_hand():
    image, texts = torch.tensor([[0.6, 0.8]]), torch.tensor([[1.0, 0.0], [0.0, 1.0], [-1.0, 0.0]])
    expected = 1 - math.exp(1.2) / (math.exp(1.2) + math.exp(1.6) + math.exp(-1.2))
    assert text_loss(image, texts, 0.5).item() == text_loss(image, texts[None], 0.5).item() == pytest.approx(expected)


def test_feature_loss_by_hand():
    output, label, original = torch.tensor([[[[2.0, 0], [0, 1]]], [[[3, 4], [0, 5]]], [[[0, 1], [0, -1]]]])
    expected = ((1 - 0.6) + (1 - 1) + (1 - 0) + (1 + 1)) / 4
    assert feature_loss(output, feature_target(label, original)).item() == pytest.approx(expected)


def test_a_view_without_descriptions_adds_nothing():
    images, pairs = torch.eye(2), torch.stack([torch.eye(2), torch.zeros(2, 2)])
    assert semantic_loss(images, pairs, 1).item() == pytest.approx(1 / (1 + math.e) / 2)
