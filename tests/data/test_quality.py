"""On real pictures, degraded by known amounts."""

from dataclasses import replace

import cv2
import numpy as np
import pytest

from roaddet.data.images import quality
from roaddet.data.reading import read_dataset
from roaddet.formats.images import write_jpeg


@pytest.fixture(scope="module", params=["china/val", "japan_yolo"])
def records(real_data, request):
    return read_dataset(real_data / request.param).records[::15]


def blurred(picture, sigma):
    return cv2.GaussianBlur(picture, (0, 0), sigma)


def flattened(picture, share):
    return (128 + share * (picture - 128.0)).round().astype(np.uint8)


def noisy(picture, sigma):
    return (
        (picture + np.random.default_rng(0).normal(0, sigma, (*picture.shape[:2], 1)))
        .clip(0, 255)
        .astype(np.uint8)
    )


def test_the_measures_follow_the_amounts(records):
    for picture in map(quality.read_for_measuring, records[:5]):
        clean = quality.measure(picture)
        for sigma in (1, 2):
            assert quality.estimated_blur(quality.measure(blurred(picture, sigma)), clean) == pytest.approx(
                sigma, abs=0.35
            )
        flat = quality.measure(flattened(picture, 0.25))
        assert flat.deviation == pytest.approx(clean.deviation / 4, rel=0.03)
        assert flat.contrast < 0.4 * clean.contrast
        mid_grey = flattened(picture, 0.25)
        grainy = quality.measure(noisy(mid_grey, 20))
        assert grainy.noise == pytest.approx(20, rel=0.1)


@pytest.mark.parametrize(
    ("degrade", "fault", "action"),
    [
        (lambda picture: picture, None, "keep"),
        (lambda picture: blurred(picture, 2.5), "blur", "restore"),
        (lambda picture: flattened(picture, 0.2), "contrast", "restore"),
        (lambda picture: picture * 0 + 128, "contrast", "drop"),
        (lambda picture: noisy(picture, 60), "noise", "drop"),
    ],
)
def test_most_images_get_the_verdict_that_fits(records, tmp_path, degrade, fault, action):
    pictures = [quality.read_for_measuring(record) for record in records]
    usual, fitting = quality.typical([quality.measure(picture) for picture in pictures]), 0
    for record, picture in zip(records[:8], pictures, strict=False):
        write_jpeg(tmp_path / "a.jpg", degrade(picture))
        record = replace(record, path=tmp_path / "a.jpg", width=512, height=512)
        verdict = quality.judge(record, quality.measure(quality.read_for_measuring(record)), usual)
        fitting += verdict.action == action and (fault is None or fault in verdict.faults)
    assert fitting >= 6


def test_restoration_brings_an_image_nearer_to_its_original(records):
    original = quality.read_for_measuring(records[0])
    soft, flat = blurred(original, 2), flattened(original, 0.2)
    assert cv2.PSNR(quality.Restoration(blur=2 / 512)(soft), original) > cv2.PSNR(soft, original) + 0.3
    assert quality.Restoration(equalise=True)(flat).std() > 2 * flat.std()
