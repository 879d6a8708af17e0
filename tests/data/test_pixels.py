import numpy as np
from PIL import Image

from roaddet.core.labelled import Record
from roaddet.data.pixels import PixelStore, mean_and_std


def flat_records(folder, *colours):
    for index, colour in enumerate(colours):
        Image.new("RGB", (512, 256), colour).save(path := folder / f"{index}.png")
        yield Record.from_names([], [], name=path.name, path=path, width=512, height=256)


def test_mean_and_deviation_are_over_all_images(tmp_path):
    store = PixelStore(list(flat_records(tmp_path, (0, 51, 102), (255, 153, 102))), (128, 128))
    np.testing.assert_allclose(mean_and_std(store.read([0, 1])), [[0.5, 0.4, 0.4], [0.5, 0.2, 0.01]])


def test_the_cache_is_bounded_and_changes_no_pixel(tmp_path):
    records = list(flat_records(tmp_path, "red", "blue"))
    store = PixelStore(records, (128, 128), zoom=2)
    store.read([0, 1], cache_bytes=256 * 128 * 3)
    records[0].path.unlink()
    Image.new("RGB", (512, 256), "lime").save(records[1].path)
    assert [(store[i].shape, store[i][0, 0].tolist()) for i in range(2)] == [
        ((128, 256, 3), [255, 0, 0]),
        ((128, 256, 3), [0, 255, 0]),
    ]
