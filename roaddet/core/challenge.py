"""The rules of the road damage detection challenges."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from pathlib import PurePosixPath

from roaddet.core.labelled import Detections

# A class's number in a submission is its position here, from 1. 2022 and 2024 kept the numbers of 2020.
CLASSES = {
    2018: ("D00", "D01", "D10", "D11", "D20", "D40", "D43", "D44"),
    2020: ("D00", "D10", "D20", "D40"),
}
BOXES_PER_IMAGE = 5

_OTHER = "other"
_COUNTRY = re.compile(r"(China_Drone|China_MotorBike|Czech|India|Japan|Norway|United_States)_\d")
_CITY_OF_2018 = re.compile(r"(test_|train_)?(Adachi|Chiba|Ichihara|Muroran|Nagakute|Numazu|Sumida)_\d")


def infer_year(classes: Iterable[str]) -> int | None:
    """Return the challenge that these classes settle, if any.

    The later data sets hold the eight labels of 2018 too, so those settle 2018 only on their own.
    """
    names = set(classes)
    if names == set(CLASSES[2018]):
        return 2018
    if names.intersection(CLASSES[2018]) == set(CLASSES[2020]):
        return 2020
    return None


def as_submitted(detections: Detections, year: int) -> Detections:
    """Return what a submission keeps: the five best boxes of the challenge's classes, in whole pixels."""
    kept = detections.with_classes(CLASSES[year]).best(BOXES_PER_IMAGE)
    return replace(kept, boxes=kept.boxes.round())


def is_named_as_since_2020(image_name: str) -> bool:
    """Whether the file is named by country. RDD2018's files are named by city."""
    return bool(_COUNTRY.match(PurePosixPath(image_name).name))


def country_of(image_name: str) -> str | None:
    """Return the country in an RDD file name. China's two cameras count apart, as in RDD2022."""
    file_name = PurePosixPath(image_name).name
    if match := _COUNTRY.match(file_name):
        return match[1]
    return "Japan" if _CITY_OF_2018.match(file_name) else None


def country_or_other(image_name: str) -> str:
    return country_of(image_name) or _OTHER


def by_country(image_names: Iterable[str]) -> dict[str, list[int]]:
    """Return the indices of each country's images, and the rest as `other`. Empty if none has a country."""
    positions = defaultdict(list)
    for index, name in enumerate(image_names):
        positions[country_or_other(name)].append(index)
    return {} if set(positions) == {_OTHER} else dict(sorted(positions.items()))
