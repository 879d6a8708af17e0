import numpy as np
import pytest

from roaddet.surveying.condition.routes import were_in_view
from roaddet.surveying.condition.segments import rate_segments, score_of
from roaddet.surveying.defects.finding import Finding
from roaddet.surveying.drive.earth import Plane

PLANE = Plane(np.array([[10.0, 60.0]]))


def line(*points):
    return PLANE.to_degrees(np.array(points, float))


def test_the_score_halves_for_every_hundred_points_a_kilometre():
    assert score_of({}, 100, {}) == 100
    assert score_of({"D40": 1, "D20": 1, "D00": 1, "other": 1}, 100, {}) == 50
    assert score_of({"D40": 1}, 50, {"D40": 10}) == 25


def test_a_route_is_cut_into_lengths_and_a_road_driven_twice_counts_once():
    there_and_back, further = line((0, 0), (330, 0), (330, 4), (0, 4)), line((200, 2), (530, 2))
    crossing = line((150, -100), (150, 100))
    defects = [
        (name, tuple(line(point)[0]))
        for name, point in (("D40", (97, 3)), ("D00", (103, 0)), ("D00", (9, 70)))
    ]
    segments, homes = rate_segments([there_and_back, further, crossing], None, 100, defects, {})
    assert [each.metres for each in segments] == pytest.approx([100, 100, 150, 100, 85, 100, 100], abs=21)
    assert homes.tolist() == [0, 1, -1]
    assert (segments[0].per_km("D40"), segments[0].score, segments[1].score) == (10, 70.7, 93.3)


def test_of_a_network_only_the_driven_roads_are_rated():
    network = [
        ("Main", line((0, 0), (400, 0))),
        ("Stub", line((100, 0), (100, 20))),
        ("Parallel", line((0, -8), (400, -8))),
    ]
    segments, _ = rate_segments([line((0, 5), (260, 5))], network, 100, [], {})
    assert [(each.name, round(each.metres, -1)) for each in segments] == [
        ("Main", 100),
        ("Main", 100),
        ("Main", 70),
    ]


def test_only_what_a_route_approached_and_passed_the_same_way_was_in_view():
    places = {(50, 2): 90, (50, 30): 90, (3, 0): 90, (110, 0): 90, (60, 0): 270, (70, 0): None}
    findings = [
        Finding("D00", 1, 1, tuple(line(at)[0]), "ground", heading, 1, None) for at, heading in places.items()
    ]
    dense, sparse = ([line(*((east, 0) for east in range(0, 101, step)))] for step in (2, 12))
    assert were_in_view(findings, dense).tolist() == [True, False, False, False, False, True]
    assert not were_in_view(findings, sparse).any()
