import numpy as np
import pytest
from PIL import Image

from roaddet.core.framing import Framing
from roaddet.core.labelled import Record
from roaddet.core.resizing import rescale
from roaddet.data.images.pixels import PixelStore, mean_and_std
from roaddet.formats.images import read_image
from tests.helpers import bright_box_in, write_image


def flat_records(folder, *colours):
    for index, colour in enumerate(colours):
        Image.new("RGB", (512, 256), colour).save(path := folder / f"{index}.png")
        yield Record.from_names([], [], name=path.name, path=path, width=512, height=256)


def test_mean_and_deviation_are_over_all_images(tmp_path):
    store = PixelStore(list(flat_records(tmp_path, (0, 51, 102), (255, 153, 102))), Framing((128, 128)))
    np.testing.assert_allclose(mean_and_std(store.read([0, 1])), [[0.5, 0.4, 0.4], [0.5, 0.2, 0.01]])


def test_the_cache_is_bounded_and_changes_no_pixel(tmp_path):
    records = list(flat_records(tmp_path, "red", "blue"))
    store = PixelStore(records, Framing((128, 128)), zoom=2)
    assert store.open_cache(1.5 * 256 * 128 * 3) == 1
    store.read([0, 1])
    records[0].path.unlink()
    Image.new("RGB", (512, 256), "lime").save(records[1].path)
    assert [(store[i].shape, store[i][0, 0].tolist()) for i in range(2)] == [
        ((128, 256, 3), [255, 0, 0]),
        ((128, 256, 3), [0, 255, 0]),
    ]


@pytest.mark.parametrize("orientation", [1, 6])
def test_a_large_jpeg_decoded_small_is_the_image_that_shrinking_it_whole_gives(tmp_path, orientation):
    path = write_image(tmp_path / "a.jpg", (4040, 2035), (1000, 500, 3900, 2000), orientation)
    whole = read_image(path)
    assert max(read_image(path, least_scale=0.1).shape) == 505
    record = Record.from_names([], [], name="a", path=path, width=whole.shape[1], height=whole.shape[0])
    quick, plain = PixelStore([record], Framing((384, 384)))[0], rescale(whole, 384 / 4040)[0]
    np.testing.assert_allclose(quick.shape, plain.shape, atol=1)
    factors = np.divide(plain.shape[1::-1] * 2, quick.shape[1::-1] * 2)
    np.testing.assert_allclose(bright_box_in(quick, 137) * factors, bright_box_in(plain, 137), atol=1.01)
