import torch

from roaddet.models.detection.box_voting import vote


def voted(*candidates):
    boxes, scores, labels = (torch.tensor([each]) for each in zip(*candidates, strict=True))
    return vote(boxes.float(), scores, labels)[0]


def test_a_box_moves_towards_its_neighbours_of_the_same_class_by_score_and_overlap():
    boxes = voted(
        ((0, 0, 100, 10), 0.8, 0),
        ((0, 0, 100, 10), 0.7, 1),
        ((0, 0, 70, 10), 0.4, 0),  # IoU 0.7
        ((0, 0, 30, 10), 0.3, 1),  # IoU 0.3
        ((500, 0, 500, 0), 0.0, 0),
    )
    # The first weighs 0.6 x 0.8 and the third 0.3 x 0.4; from the third's place, 0.3 x 0.8 and 0.6 x 0.4.
    torch.testing.assert_close(boxes[:, 2], torch.tensor([94.0, 100, 85, 30, 500]), atol=0.01, rtol=0)


def test_equal_scores_and_boxes_beyond_the_voters_move_nothing():
    boxes = [(0, 0, 100 + number / 10, 10) for number in range(200)]
    torch.testing.assert_close(voted(*((box, 0.5, 0) for box in boxes)), torch.tensor(boxes))
    falling = voted(*((box, 0.9 - number / 300, 0) for number, box in enumerate(boxes)))
    assert falling[0, 2] > 103
    torch.testing.assert_close(falling[128:], torch.tensor(boxes[128:]))
