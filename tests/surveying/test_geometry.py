"""The camera, the track, and tracking detections."""

import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from benchmarks.drives import position_errors, survey_true_boxes
from roaddet.core.camera import Camera
from roaddet.data.synthetic.damage import Damage
from roaddet.data.synthetic.drive import MOUNTING, Placed, SyntheticDrive, scatter_damage
from roaddet.surveying.defects.detection import DetectionLog
from roaddet.surveying.defects.finding import Finding
from roaddet.surveying.defects.locating import find_defects, is_confirmed
from roaddet.surveying.defects.projection import Footprints
from roaddet.surveying.defects.reidentification import same_defects
from roaddet.surveying.drive.earth import Plane
from roaddet.surveying.drive.frames import FrameSample
from roaddet.surveying.drive.track import Pose, Track
from tests.helpers import CLASSES, found

PLANE = Plane(np.array([[179.9995, 60.0]]))  # so that drives cross the date line
LEVEL = Camera.pitched(1.5, 0, 90)


@given(st.floats(-10, 60), st.floats(40, 130), st.floats(-3, 3), st.floats(2, 30))
def test_the_camera_is_a_pitched_pinhole(pitch, view, right, ahead):
    x, y, z = Rotation.from_euler("x", pitch, degrees=True).apply([right, 1.5, ahead])  # y points down
    expected = np.array([x, y]) / z * 0.5 / np.tan(np.radians(view / 2))
    camera = Camera.pitched(1.5, pitch, view)
    assert camera.project(np.array([right, ahead])) == pytest.approx(expected)
    assert camera.ground_at(*expected) == pytest.approx((right, ahead), abs=1e-6)


def track_of(times, east, north=0):
    points = np.column_stack(np.broadcast_arrays(east, north)).astype(float)
    return Track(np.column_stack([np.asarray(times, float), PLANE.to_degrees(points)]))


def place_on(track, time):
    return PLANE.to_metres(track.plane.to_degrees(np.array([track.pose_at(time)[:2]])))[0]


def test_jumps_are_left_out_and_a_tunnel_has_no_position():
    times = np.r_[:40, 100:140]
    north = np.zeros(80)
    north[[0, 20, 21, 22, 76]], north[30] = 900, 30
    track = track_of(times, 10 * times, north)
    assert (track.jumps, track.span) == (5, (1, 139))
    for time in (1.5, 21, 30, 39.5, 138):
        assert place_on(track, time) == pytest.approx((10 * time, 0), abs=0.5)
        assert np.degrees(track.pose_at(time).heading) == pytest.approx(90, abs=2)
    assert np.isnan([track.pose_at(time).east for time in (-5, 70, 145)]).all()


def test_jitter_at_a_light_neither_moves_nor_turns_the_car():
    times, noise = np.arange(160), np.random.default_rng(0).normal(0, 2, (2, 160))
    track = track_of(times, 8 * (times - (times - 20).clip(0, 120)) + noise[0], noise[1])
    waiting = np.array([track.pose_at(time) for time in range(26, 134)])
    assert np.ptp(waiting[:, 3]) < 3
    assert abs(np.degrees(waiting[:, 2]) - 90).max() < 20
    for parked in (noise, noise.cumsum(axis=1) / 4):
        assert np.isnan(track_of(times, *parked).pose_at(50).heading)


def findings_of(*samples):
    """Each sample is a time, a pose and the boxes in an image of 1000 x 1000."""
    detection_log = DetectionLog(io.BytesIO())
    for time, pose, *objects in samples:
        detection_log.add(
            FrameSample(time, pose, "", time, 0), found(*objects), 1000, 1000, [b""] * len(objects)
        )
    return find_defects(Footprints.of(detection_log.detections(), LEVEL), CLASSES, PLANE)


def metres_of(finding):
    return PLANE.to_metres(np.array([finding.position]))[0]


def test_one_sighting_by_hand():
    # From 1 to 2 m right and from 5 to 7.5 m ahead of a car that heads east.
    (finding,) = findings_of(
        (0, Pose(10, 20, np.pi / 2, 0, 0), ("D40", [500 + 500 / 7.5, 600, 700, 650], 0.8))
    )
    assert metres_of(finding) == pytest.approx((16.25, 18.5), abs=0.02)
    assert (finding.area, finding.length, finding.placement, finding.confidence) == (
        2.5,
        None,
        "ground",
        0.8,
    )


def test_without_heading_or_above_the_horizon_a_defect_stands_at_the_camera():
    parked, sky = Pose(3, 4, np.nan, 0, 0), ("D00", [100, 100, 200, 200], 0.9)
    samples = [(3 * n, parked, ("D40", [500, 600, 600, 650], 0.8), *[sky] * (n != 4)) for n in range(9)]
    pothole, crack = sorted(findings_of(*samples), key=lambda each: -each.sightings)
    assert [(each.placement, each.sightings) for each in (pothole, crack)] == [("camera", 9), ("camera", 8)]
    assert (pothole.area, crack.length) == (2.5, None)
    assert metres_of(crack) == pytest.approx((3, 4), abs=0.02)


def test_a_defect_that_the_model_renames_is_one_with_the_surer_name():
    boxes = [
        LEVEL.project(np.array([[-0.5, ahead + 1], [0.5, ahead]])).ravel() * 1000 + 500 for ahead in (9, 6, 3)
    ]
    names = ("D20", 0.4), ("D40", 0.9), ("D20", 0.4)
    samples = [
        (n / 4, Pose(0, 3 * n, 0, 3 * n, 0), (name, boxes[n], score)) for n, (name, score) in enumerate(names)
    ]
    assert [(each.name, each.sightings) for each in findings_of(*samples)] == [("D40", 3)]


@pytest.mark.parametrize(
    ("score", "sightings", "step", "expected"),
    [
        (0.55, 1, 2, False),
        (0.65, 1, 2, True),
        (0.41, 2, 2, True),
        (0.41, 1, 6, True),
        (0.41, 1, np.nan, True),
    ],
)
def test_a_lone_weak_sighting_counts_only_if_no_other_frame_could_have_confirmed_it(
    score, sightings, step, expected
):
    finding, poses = Finding("D00", score, sightings, None, "none", 0, 1, None), np.outer(range(3), [step, 0])
    assert is_confirmed(finding, 1, poses, threshold=0.4) == expected


def test_a_box_that_rides_along_is_one_defect():
    samples = [(n / 5, Pose(0, 2 * n, 0, 2 * n, 0), ("D10", [300, 900, 600, 930], 0.8)) for n in range(50)]
    assert [each.sightings for each in findings_of(*samples)] == [50]


def test_a_loop_over_the_same_road_counts_each_defect_once():
    box = ("D40", [450, 620, 550, 650], 0.8)
    first = [(n, Pose(0, 30 * n, 0, 30 * n, 0), box) for n in range(5)]
    again = [(90 + n, Pose(4, 30 * n + 3, 0, 900 + 30 * n, 0), box) for n in range(6)]
    assert [each.sightings for each in findings_of(*first, *again)] == [2] * 5 + [1]


def test_two_drives_are_matched_despite_a_drift_larger_than_the_gap_to_a_new_defect():
    def at(*points):
        return [
            Finding("D40", 1, 1, tuple(p), "ground", 0, None, 1)
            for p in PLANE.to_degrees(np.array(points, float))
        ]

    earlier = at((0, 0), (0, 30), (0, 60), (0, 90), (0, 120))
    later = at((0, 6), (0, 36), (0, 66), (0, 96), (0, 119))
    assert sorted(same_defects(earlier, later)) == [(0, 0), (1, 1), (2, 2), (3, 3)]


@pytest.fixture(scope="module")
def drive():
    return SyntheticDrive(scatter_damage(np.random.default_rng(7), 1000), 1000, speed=8)


@pytest.mark.parametrize("rate", [2, 5, 30])
def test_true_boxes_with_a_fifth_missed_give_the_count_and_the_places(drive, rate):
    outcome = survey_true_boxes(drive, rate, seed=7)
    assert len(outcome.findings) == pytest.approx(len(drive.defects), rel=0.05)
    errors = position_errors(drive, [(each.name, each.position) for each in outcome.findings])
    assert len(errors) > 0.95 * len(drive.defects)
    assert np.median(errors) < outcome.track_error + 0.5


@pytest.mark.parametrize("seconds", [0, 0.5, -1, 1])
def test_a_clock_error_between_drives_does_not_make_defects_new(drive, seconds, monkeypatch):
    earlier, pose_at = survey_true_boxes(drive, 10, seed=1, missed=0).findings, Track.pose_at
    monkeypatch.setattr(Track, "pose_at", lambda track, time: pose_at(track, time + seconds))
    later = survey_true_boxes(drive, 10, seed=2, missed=0).findings
    assert len(same_defects(earlier, later)) > 0.9 * len(drive.defects)


def test_the_camera_is_fitted_and_a_drive_without_a_track_is_counted(drive):
    assert survey_true_boxes(drive, 5, seed=7, fits_camera=True).angles == pytest.approx(MOUNTING[1:], abs=2)
    untracked = survey_true_boxes(drive, 10, seed=7, noise=None, fits_camera=True).findings
    assert len(untracked) == pytest.approx(len(drive.defects), rel=0.05)
    assert {each.position for each in untracked} == {None}


def test_a_crack_longer_than_the_view_is_one_defect_of_about_its_length(monkeypatch):
    def long_crack(self, time, side):
        driven = float(self._driven_at(time))
        ends = np.clip([70 - driven, 40 - driven], 1, 12)
        (left, top), (right, bottom) = (
            Camera.pitched(*MOUNTING).project(np.column_stack([(-0.1, 0.1), ends])) + 0.5
        ) * side
        crack = found(("D00", [left, top, right, min(bottom, side)], 1))
        return (crack, np.array([0])) if ends[0] > 3 and ends[1] < 11 else (found(), np.zeros(0, int))

    monkeypatch.setattr(SyntheticDrive, "boxes", long_crack)
    drive = SyntheticDrive([Placed(Damage("D00", [np.array([[0, 40], [0, 70]])]))], 250)
    (finding,) = survey_true_boxes(drive, 10, seed=0, missed=0).findings
    assert finding.length == pytest.approx(30, abs=5)
    assert position_errors(drive, [(finding.name, finding.position)]) < 5
