from pathlib import Path

import pytest

from roaddet.core.challenge import CLASSES
from roaddet.core.errors import UserError
from roaddet.formats import submission
from tests.helpers import found, objects_of


def parse(text, year=2020):
    return {name: objects_of(boxes) for name, boxes in submission.parse(text, Path("s.csv"), year)}


def test_lines_are_exact():
    two = found(("D00", [350.2, 379.7, 440, 599], 0.4), ("D20", [12, 340, 300, 590], 0.9))
    assert (
        submission.format_line("a/Japan_1.jpg", two, 2020)
        == "Japan_1.jpg,3 12 340 300 590 1 350 380 440 599\n"
    )
    assert submission.format_line("India_2.jpg", found(), 2020) == "India_2.jpg,\n"


@pytest.mark.parametrize(("year", "number"), [(2020, 4), (2018, 6)])
def test_class_numbers_go_by_name_and_year(year, number):
    detections = found(("D40", [1, 2, 3, 4], 0.5), classes=("D40", "D00"))
    assert submission.format_line("a.jpg", detections, year) == f"a.jpg,{number} 1 2 3 4\n"


def test_the_five_best_are_chosen_among_the_challenges_classes():
    boxes = [("D00", [n, 0, 9, 9], n / 10) for n in range(1, 8)]
    detections = found(*boxes, ("Repair", [0, 0, 9, 9], 0.99), classes=(*CLASSES[2020], "Repair"))
    assert submission.format_line("a.jpg", detections, 2020).split()[1::5] == ["7", "6", "5", "4", "3"]


def test_entrants_habits_are_read():
    text = 'a.jpg,2 -3 4 700 8 1 1.5 2 3 4 \r\n\r\n"b.jpg",\r\n'
    assert parse(text) == {"a.jpg": [("D10", [-3, 4, 700, 8]), ("D00", [1.5, 2, 3, 4])], "b.jpg": []}


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("b.jpg,1 2 3 4", "found 4 numbers"),
        ("b.jpg,5 1 2 3 4", "class 5 does not exist"),
        ("b.jpg,0 1 2 3 4", "class 0 does not exist"),
        ("b.jpg,1 nan 2 3 4", "expected a number"),
        ("b.jpg,1,2,3,4,5", "one comma"),
        ("b.jpg;1 2 3 4 5", "one comma"),
    ],
)
def test_a_bad_line_is_named(line, cause):
    with pytest.raises(UserError, match=f"s.csv, line 2: .*{cause}"):
        parse(f"a.jpg,\n{line}\n")


def test_names_that_a_submission_cannot_hold():
    assert submission.naming_problem(["a/1.jpg", "b/2.jpg"]) is None
    assert "same file name" in submission.naming_problem(["a/1.jpg", "b/1.jpg"])
    assert "comma" in submission.naming_problem(["a,b.jpg"])


def test_real_entrants_files(real_data):
    files = {
        year: (real_data / f"submissions/entrant_{year}.csv").read_bytes().decode() for year in (2022, 2024)
    }
    for text in files.values():
        lines = parse(text)
        assert len(lines) == 200
        assert 5 * sum(map(len, lines.values())) == sum(
            len(x.split(",")[1].split()) for x in text.splitlines()
        )
    assert parse(files[2022])["Norway_008161.jpg"][0] == ("D20", [34, 1299, 1255, 2003])
    assert parse(files[2024])["China_MotorBike_002019.jpg"] == [("D00", [181, 2, 219, 510])]
