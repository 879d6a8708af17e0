from roaddet.data.balance import repeat_factors
from tests.helpers import record

BOX = (0, 0, 9, 9)


def test_an_image_counts_for_its_rarest_class_and_an_undamaged_one_once():
    records = [record(("D00", BOX), ("D00", BOX))] * 3 + [record(("D00", BOX), ("D40", BOX)), record()]
    assert repeat_factors(records, 0.5).tolist() == [1, 1, 1, 2, 1]
    assert repeat_factors(records, 1).tolist() == [1, 1, 1, 4, 1]


def test_a_label_on_one_image_of_a_thousand_does_not_take_over():
    assert repeat_factors([record(("D00", BOX))] * 999 + [record(("D10", BOX))], 1).max() == 5


def test_only_images_without_boxes_get_the_undamaged_weight():
    records = [record(*boxes).with_classes(("D00",)) for boxes in ([("D00", BOX)], [])]
    assert repeat_factors(records, 0, undamaged=0.4).tolist() == [1, 0.4]
