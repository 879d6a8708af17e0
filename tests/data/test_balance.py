from roaddet.data.balance import rare_class_weights
from tests.helpers import record

BOX = (0, 0, 9, 9)


def test_an_image_counts_for_its_rarest_class_and_an_undamaged_one_once():
    records = [record(("D00", BOX), ("D00", BOX))] * 3 + [record(("D00", BOX), ("D40", BOX)), record()]
    assert rare_class_weights(records, 0.5).tolist() == [1, 1, 1, 2, 1]
    assert rare_class_weights(records, 1).tolist() == [1, 1, 1, 4, 1]


def test_a_label_on_one_image_of_a_thousand_does_not_take_over():
    assert rare_class_weights([record(("D00", BOX))] * 999 + [record(("D10", BOX))], 1).max() == 5
