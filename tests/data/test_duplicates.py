import cv2
import numpy as np

from roaddet.data.images import duplicates
from roaddet.data.images.duplicates import duplicate_groups, fingerprint, likeness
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


def frames_and_noisy_copies(count):
    """Frames of a few scenes that correlate by 0.4, and for each a copy at 0.78, some mirrored."""

    def unit(prints):
        return prints / np.linalg.norm(prints, axis=(1, 2), keepdims=True)

    rng = np.random.default_rng(0)
    scenes, details, noise = (unit(rng.normal(size=(size, 24, 24))) for size in (40, count, count))
    frames = unit(0.4**0.5 * scenes[rng.integers(40, size=count)] + 0.6**0.5 * details)
    copies = unit(0.78 * frames + (1 - 0.78**2) ** 0.5 * noise)
    copies[::2] = copies[::2, :, ::-1]
    return np.concatenate([frames, copies]).astype(np.float32)


def test_a_large_set_finds_its_copies_in_a_fraction_of_the_pairs(monkeypatch):
    count, pairs = 1500, []
    fingerprints, records = frames_and_noisy_copies(count), [record()] * 2 * count
    assert duplicate_groups(records, fingerprints).tolist() == list(range(count)) * 2

    def counting(first, second):
        pairs.append(len(first) * len(second))
        return likeness(first, second)

    for name, value in {
        "_MOST_FOR_EXACT_SEARCH": 0,
        "_CELL_SIZE": 20,
        "_PROBES": 12,
        "likeness": counting,
    }.items():
        monkeypatch.setattr(duplicates, name, value)
    groups = duplicate_groups(records, fingerprints)
    assert (groups[:count] == groups[count:]).mean() > 0.99
    assert len(set(groups[:count])) == count
    assert sum(pairs) < len(records) ** 2 / 5


def test_a_large_set_joins_a_long_standstill_and_keeps_blank_frames_apart(monkeypatch):
    for name, value in {"_MOST_FOR_EXACT_SEARCH": 0, "_CELL_SIZE": 20, "_PROBES": 4}.items():
        monkeypatch.setattr(duplicates, name, value)
    standstill = frames_and_noisy_copies(1)[[0] * 600]
    groups = duplicate_groups([record()] * 700, np.concatenate([standstill, standstill[:100] * 0]))
    assert groups.tolist() == [0] * 600 + list(range(1, 101))
