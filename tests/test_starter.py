"""The weights that ship in the package."""

import cv2
import numpy as np
import pytest

from tests.helpers import run
from wresvlm.data.images import list_images, read_image
from wresvlm.data.weather import Synthesiser
from wresvlm.inference.api import STARTER_WEIGHTS, load_restorer


@pytest.fixture(scope="module")
def photos(reference):
    folder = reference / "photos/clear/test"
    return [read_image(folder / name) for name in list_images(folder)[::3]]


def test_it_is_small_and_thins_snow_with_no_download():
    assert STARTER_WEIGHTS.stat().st_size <= 5_000_000
    wall = np.full((96, 128, 3), (20, 70, 30), np.uint8)
    snowy = Synthesiser().add("snow", wall, np.random.default_rng(0))
    assert load_restorer()(snowy)[..., 1].std() < snowy[..., 1].std() / 2


@pytest.mark.parametrize("kind", ["haze", "rain", "snow"])
def test_it_removes_each_weather_from_unseen_photos(kind, photos):
    restore, rng = load_restorer(), np.random.default_rng(0)
    pairs = [(Synthesiser().add(kind, photo, rng), photo) for photo in photos]
    assert np.mean([cv2.PSNR(restore(lq), gt) - cv2.PSNR(lq, gt) for lq, gt in pairs]) > 3


def test_it_leaves_clear_photos_alone(photos):
    restore = load_restorer()
    assert np.median([cv2.PSNR(restore(photo), photo) for photo in photos]) > 30


def test_it_exports(tmp_path):
    pytest.importorskip("onnxruntime")
    pytest.importorskip("onnxscript")
    assert run("export", "-o", tmp_path / "starter.onnx").code == 0
