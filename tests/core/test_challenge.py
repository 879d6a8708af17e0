import pytest

from roaddet.core.challenge import CLASSES, country_of, infer_year


@pytest.mark.parametrize(
    ("classes", "year"),
    [
        (["D40", "D20", "D10", "D00"], 2020),
        ([*CLASSES[2020], "Repair"], 2020),
        (CLASSES[2018], 2018),
        ([*CLASSES[2018], "D50"], None),
        ([*CLASSES[2020], "D44"], None),
        (["D00", "D20"], None),
        (["pothole"], None),
    ],
)
def test_the_year_is_inferred_only_where_the_classes_settle_it(classes, year):
    assert infer_year(classes) == year


def test_countries_come_from_file_names():
    names = [
        "x/United_States_000001.jpg",
        "China_MotorBike_000002.jpg",
        "test_Adachi_00001.jpg",
        "Japan/1.jpg",
    ]
    assert [country_of(name) for name in names] == ["United_States", "China_MotorBike", "Japan", None]
