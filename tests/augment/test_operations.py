import numpy as np
import pytest
from PIL import Image, ImageEnhance, ImageOps

from roaddet.augment.operations import BOX_ONLY, WHOLE_IMAGE, Strength
from roaddet.augment.sample import Sample

PIXELS = np.random.default_rng(0).integers(30, 220, (60, 80, 3), dtype=np.uint8)
PIXELS.flags.writeable = False


def apply(name, magnitude, boxes=(), sign=1, image=PIXELS, seed=0):
    sample = Sample(image, np.array(boxes, float).reshape(-1, 4), np.arange(len(boxes)))
    return (WHOLE_IMAGE | BOX_ONLY)[name](
        sample, Strength(magnitude / 10, sign, 1), np.random.default_rng(seed)
    )


@pytest.mark.parametrize(
    ("name", "magnitude", "reference"),
    [
        ("AutoContrast", 0, ImageOps.autocontrast),
        ("Equalize", 10, ImageOps.equalize),
        ("Posterize", 10, lambda image: ImageOps.posterize(image, 4)),
        ("Posterize", 2, lambda image: ImageOps.posterize(image, 1)),
        ("Solarize", 6, lambda image: ImageOps.solarize(image, 153)),
        ("SolarizeAdd", 4, lambda image: image.point(lambda v: v + 44 if v < 128 else v)),
        ("Color", 10, lambda image: ImageEnhance.Color(image).enhance(1.9)),
        ("Contrast", 10, lambda image: ImageEnhance.Contrast(image).enhance(1.9)),
        ("Contrast", 2, lambda image: ImageEnhance.Contrast(image).enhance(0.46)),
        ("Brightness", 8, lambda image: ImageEnhance.Brightness(image).enhance(1.54)),
        ("Sharpness", 8, lambda image: ImageEnhance.Sharpness(image).enhance(1.54)),
        ("Sharpness", 5, lambda image: image),
    ],
)
def test_colour_operations_equal_pillows(name, magnitude, reference):
    inner = np.s_[1:-1, 1:-1]  # Pillow does not filter the border
    pixels = np.tile(PIXELS, (8, 8, 1))  # and its equalisation is coarse on few pixels
    expected = np.asarray(reference(Image.fromarray(pixels)), int)
    np.testing.assert_allclose(apply(name, magnitude, image=pixels).image[inner], expected[inner], atol=2)


def test_translation_by_hand_drops_the_box_that_it_pushes_off():
    moved = apply("TranslateX_BBox", 2, [[0, 5, 20, 15], [20, 5, 40, 15], [40, 5, 60, 15]])
    assert (moved.boxes.tolist(), moved.labels.tolist()) == ([[50, 5, 70, 15], [70, 5, 80, 15]], [0, 1])
    assert np.array_equal(moved.image[:, 50:], PIXELS[:, :30])
    assert (moved.image[:, :50] == 128).all()


def test_shear_by_hand():
    np.testing.assert_allclose(apply("ShearY_BBox", 10, [[10, 20, 70, 22]]).boxes, [[10, 23, 70, 43]])
    np.testing.assert_allclose(apply("ShearX_BBox", 5, [[10, 20, 30, 40]], sign=-1).boxes, [[4, 20, 27, 40]])


@pytest.mark.parametrize(
    ("name", "magnitude", "area"), [("Cutout", 1, 20 * 20), ("BBox_Cutout", 10, 30 * 60)]
)
def test_cutouts_cover_their_published_area(name, magnitude, area):
    black = np.zeros((600, 600, 3), np.uint8)
    covered = apply(name, magnitude, [[200, 200, 240, 280]], image=black)
    assert (covered.image[..., 0] == 128).sum() == area
    assert covered.boxes.tolist() == [[200, 200, 240, 280]]
    assert not black.any()


def test_lengths_scale_with_the_image():
    strength = Strength.draw(4, np.zeros((600, 1200, 3)), np.random.default_rng(0))
    assert strength.length(250) == 200
