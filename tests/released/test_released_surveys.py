"""Survey databases that a release wrote keep their drives, and take new ones."""

from pathlib import Path

import roaddet
from tests.released.archives import assert_keeps, cases


@cases("survey")
def test_a_stored_drive_is_recognised_and_gives_the_same_outputs(record):
    before = Path("roads.gpkg").read_bytes()
    result = roaddet.survey(*record["command"].split(), source="photos/spring")
    assert (result.added, Path("roads.gpkg").read_bytes() == before) == (False, True)
    assert_keeps(result.defects, record["defects"])
    assert_keeps(result.segments, record["segments"])


@cases("survey")
def test_a_later_drive_finds_the_stored_defects_again(record):
    result = roaddet.survey(*record["command"].split(), source="photos/autumn")
    history = [(each["status"], each["first_seen"][:7], each["last_seen"][:7]) for each in result.defects]
    assert history == [("still_there", "2024-04", "2024-10")] * len(record["defects"])
