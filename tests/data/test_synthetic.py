import numpy as np
import pytest

from roaddet.core.boxes import sides
from roaddet.core.camera import Camera
from roaddet.data.synthetic import scene
from tests.helpers import CLASSES


def test_the_camera_by_hand():
    camera = Camera(middle=200 / 2, horizon=20, focal_length=100, metres_up=2)
    assert camera.project(np.array([1.0, 4.0])).tolist() == [125, 70]
    assert camera.ground_at(125, 70) == (1, 4)


def test_scenes_hold_every_kind_in_its_shape_and_some_hold_none():
    truths = [scene.draw_scene(np.random.default_rng(seed))[1] for seed in range(60)]
    assert {name for truth in truths for name in truth.names} == set(CLASSES)
    assert any(not len(truth) for truth in truths)

    def aspect(name):
        width, height = np.concatenate([sides(truth.with_classes([name]).boxes) for truth in truths]).T
        return np.median(width / height)

    assert aspect("D00") < 0.8 < 3 < aspect("D10")


@pytest.mark.parametrize("seed", range(1, 6))
def test_boxes_enclose_exactly_what_was_drawn_as_damage(monkeypatch, seed):
    damaged, truth = scene.draw_scene(np.random.default_rng(seed))
    draw = scene.draw_damage
    monkeypatch.setattr(scene, "draw_damage", lambda rng, picture, *rest: draw(rng, picture.copy(), *rest))
    changed = (damaged != scene.draw_scene(np.random.default_rng(seed))[0]).any(axis=-1)
    for left, top, right, bottom in truth.boxes.astype(int):
        assert changed[top:bottom, left:right].any()
        changed[top:bottom, left:right] = False
    assert not changed.any()
