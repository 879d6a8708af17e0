import cv2
import numpy as np

from roaddet.data.images import duplicates
from roaddet.data.images.duplicates import duplicate_groups, fingerprint
from roaddet.data.reading import read_dataset
from roaddet.formats.images import read_image
from tests.helpers import record


def groups_of(pictures, names=None):
    records = [record(name=name) for name in names or map(str, range(len(pictures)))]
    return duplicate_groups(records, np.stack([fingerprint(picture) for picture in pictures])).tolist()


def test_real_images_group_with_their_altered_copies_and_with_nothing_else(real_data, monkeypatch):
    monkeypatch.setattr(duplicates, "_ROWS_AT_ONCE", 7)
    originals = [read_image(r.path) for r in read_dataset(real_data / "japan_yolo").records[:20]]
    alterations = (
        lambda picture: cv2.imdecode(cv2.imencode(".jpg", picture, [cv2.IMWRITE_JPEG_QUALITY, 30])[1], 1),
        lambda picture: cv2.resize(picture, (320, 240), interpolation=cv2.INTER_AREA),
        lambda picture: picture // 2,
        lambda picture: picture[6:, 6:],
        lambda picture: picture[:, ::-1].copy(),
    )
    copies = [alter(picture) for alter in alterations for picture in originals]
    assert groups_of(originals + copies) == list(range(20)) * 6


def test_blank_images_match_nothing_and_roboflows_copies_match_by_name():
    names = [f"a_jpg.rf.{'0' * 32}.jpg", f"b_jpg.rf.{'1' * 32}.jpg", f"valid/a_jpg.rf.{'f' * 32}.jpg"]
    assert groups_of([np.full((50, 50, 3), 90, np.uint8)] * 3, names) == [0, 1, 0]
