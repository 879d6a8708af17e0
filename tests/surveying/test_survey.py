"""Whole surveys of synthetic drives, whose video shows each true box as a white shape."""

import csv
import json
import multiprocessing
import os
import shlex
import shutil
import sqlite3
import subprocess
from collections import Counter
from contextlib import closing
from fractions import Fraction

import numpy as np
import pyogrio
import pyproj
import pytest
import shapely
from PIL import Image
from PIL.ExifTags import GPS, IFD, Base

import roaddet
from benchmarks.drives import position_errors
from roaddet.core.times import as_text, parse_time
from roaddet.data.synthetic.damage import Damage
from roaddet.data.synthetic.drive import MOUNTING, Placed, SyntheticDrive
from roaddet.formats.images import read_image
from roaddet.formats.tracks import to_gpx
from roaddet.formats.video import write_video
from roaddet.inference.predictor import Predictor
from roaddet.report.survey_map import write_survey
from roaddet.surveying.condition.database import Database
from tests.helpers import ROOT, WhiteShapeFinder, dark_picture, write

NAME = '=1+1</script><b id="x">'
SPRING, AUTUMN = parse_time("2024-04-01T08:00:00Z"), parse_time("2024-10-01T08:00:00Z")
CAMERA = dict(zip(("height", "pitch", "fov"), MOUNTING, strict=True))
OUTPUTS = "defects.geojson", "segments.geojson", "defects.csv", "map.html"


def potholes(sides_by_place, metres=260):
    square = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]) / 2
    holes = [
        Damage(NAME, holes=[square * side + np.array([0, place])]) for place, side in sides_by_place.items()
    ]
    return SyntheticDrive(list(map(Placed, holes)), metres)


def picture_of(drive, time):
    return dark_picture((256, 256), *drive.boxes(time, 256)[0].boxes.round().astype(int))


def film(path, drive, created, begin=0, end=None):
    with write_video(path, Fraction(5), created) as writer:
        for time in np.arange(begin, end or drive.seconds, 0.2):
            writer.add(picture_of(drive, time), time - begin)
        writer.finish(time + 0.2 - begin)
    return path


def record_drive(folder, drive, start):
    gps = write(folder / "drive.gpx", to_gpx(drive.fixes(np.random.default_rng(int(start)), start)[0]))
    return {"source": film(folder / "drive.mp4", drive, start), "gps": gps}


FIRST = potholes({30: 1, 55: 1, 80: 0.8, 130: 1, 160: 1, 230: 1})


@pytest.fixture(scope="module")
def spring(tmp_path_factory):
    return record_drive(tmp_path_factory.mktemp("spring"), FIRST, SPRING)


@pytest.fixture(scope="module")
def autumn(tmp_path_factory):
    """It ends before the last pothole. That at 55 m is mended, that at 80 has grown, and one is new."""
    drive = potholes({30: 1, 80: 1.5, 105: 1, 130: 1, 160: 1}, metres=190)
    return record_drive(tmp_path_factory.mktemp("autumn"), drive, AUTUMN)


@pytest.fixture
def survey(monkeypatch, tmp_path):
    monkeypatch.setattr(
        "roaddet.commands.survey.load_detector",
        lambda *_: Predictor(WhiteShapeFinder({NAME: 0.9}, (256, 256))),
    )
    weights = write(tmp_path / "best.pt", "")
    return lambda *arguments, **keys: roaddet.survey(
        *arguments, **{"weights": weights, "camera": CAMERA} | keys
    )


def statuses(result):
    return [each["status"] for each in sorted(result.defects, key=lambda each: each["longitude"])]


def rows_in(path):
    with closing(sqlite3.connect(path)) as connection:
        return list(connection.iterdump())


def test_each_defect_once_with_its_place_size_and_crop(survey, spring, capsys):
    result = survey(**spring)
    assert "The video starts at 2024-04-01T08:00:00Z, by the file's creation time" in capsys.readouterr().out
    features = json.loads((result.out / "defects.geojson").read_text())["features"]
    errors = position_errors(
        FIRST, [(f["properties"]["class"], f["geometry"]["coordinates"]) for f in features]
    )
    assert (len(features), len(errors), errors.max() < 4) == (6, 6, True)
    areas = [each["estimated_area_m2"] for each in result.defects]
    assert areas == pytest.approx([1, 1, 0.64, 1, 1, 1], rel=0.35)  # the boxes have a margin
    crop = read_image(result.out / result.defects[0]["picture"])
    assert crop.mean() > 170 > max(crop.shape)
    assert [(each["defects"], each["score"]) for each in result.segments[:2]] == [(3, 81.2), (2, 87.1)]
    rows = list(csv.DictReader((result.out / "defects.csv").open(encoding="utf-8-sig")))
    assert (rows[0]["class"], float(rows[0]["latitude"])) == (f"'{NAME}", result.defects[0]["latitude"])


@pytest.mark.parametrize("in_order", [True, False])
def test_a_later_drive_tells_what_changed_whichever_is_imported_first(survey, spring, autumn, in_order):
    for drive in (spring, autumn)[:: 1 if in_order else -1]:
        result = survey(**drive, database="roads.gpkg")
    assert statuses(result) == ["still_there", "gone", "grown", "new", "still_there", "still_there", "new"]
    assert sum(each["defects"] for each in result.segments) == 6
    layer = pyogrio.raw.read("roads.gpkg", "defects", columns=["status"])
    assert (layer[0]["crs"], Counter(layer[3][0])) == ("EPSG:4326", Counter(statuses(result)))
    assert shapely.from_wkb(layer[2][0]).coords[0] == (
        result.defects[0]["longitude"],
        result.defects[0]["latitude"],
    )


def test_a_database_of_format_version_1_opens_whole(survey, autumn):
    """The file holds the synthetic spring drive. Never write it anew."""
    shutil.copy(ROOT / "tests/released/survey_version_1.gpkg", "roads.gpkg")
    result = survey(**autumn, database="roads.gpkg")
    assert statuses(result) == ["still_there", "gone", "grown", "new", "still_there", "still_there", "new"]
    (gone,) = (each for each in result.defects if each["status"] == "gone")
    assert (gone["class"], gone["first_seen"][:10], gone["file"]) == (NAME, "2024-04-01", "drive.mp4")
    assert read_image(result.out / gone["picture"]).mean() > 170


def test_importing_again_adds_nothing_and_writes_the_same(survey, spring, autumn, tmp_path):
    first = survey(**spring, database="roads.gpkg")
    survey(**autumn, database="roads.gpkg")
    before = (tmp_path / "roads.gpkg").read_bytes()
    again = survey(**spring | {"source": shutil.copy(spring["source"], "renamed.mp4")}, database="roads.gpkg")
    assert (again.added, (tmp_path / "roads.gpkg").read_bytes()) == (False, before)
    assert [(again.out / name).read_bytes() for name in OUTPUTS] == [
        (first.out / n).read_bytes() for n in OUTPUTS
    ]

    with pytest.raises(roaddet.UserError, match=r"with another threshold.*replace=true"):
        survey(**autumn, database="roads.gpkg", threshold=0.95)
    assert statuses(survey(**autumn, database="roads.gpkg", threshold=0.95, replace=True)) == ["gone"] * 5 + [
        "new"
    ]
    assert pyogrio.read_info("roads.gpkg", "defects")["features"] == 6


@pytest.mark.filterwarnings("ignore:.*fork.*")
def test_a_killed_import_leaves_the_database_and_two_at_once_both_land(
    survey, spring, autumn, tmp_path, monkeypatch
):
    def in_processes(*jobs):
        processes = [multiprocessing.get_context("fork").Process(target=survey, kwargs=keys) for keys in jobs]
        for process in processes:
            process.start()
        return [process.join(60) or process.exitcode for process in processes]

    assert in_processes(*(drive | {"database": "both.gpkg"} for drive in (spring, autumn, spring))) == [
        0,
        0,
        0,
    ]
    assert [pyogrio.read_info("both.gpkg", layer)["features"] for layer in ("surveys", "defects")] == [2, 7]

    survey(**spring, database="roads.gpkg")
    before = rows_in("roads.gpkg")

    def die_with_changes_on_disk(self, *_):
        self._connection.execute("PRAGMA cache_size = 1")
        self._connection.execute("UPDATE observations SET picture = zeroblob(100000)")
        os.kill(os.getpid(), 9)

    monkeypatch.setattr(Database, "publish", die_with_changes_on_disk)
    assert in_processes(autumn | {"database": "roads.gpkg"}) == [-9]
    assert rows_in("roads.gpkg") == before


def test_a_users_own_geopackage_and_columns_are_kept_and_their_roads_are_divided(survey, spring, autumn):
    to_utm = pyproj.Transformer.from_crs(4326, 32632, always_xy=True)
    road = shapely.LineString(
        np.column_stack(to_utm.transform(*FIRST.fixes(np.random.default_rng(), 0, 0)[0][:, 1:].T))
    )
    layer = {"layer": "roads", "geometry_type": "LineString", "crs": "EPSG:32632"}
    pyogrio.raw.write("roads.gpkg", shapely.to_wkb([road]), [np.array(["Main"], object)], ["Name"], **layer)
    keys = {"database": "roads.gpkg", "network": "roads.gpkg", "segment_length": 50}
    survey(**spring, **keys)
    with closing(sqlite3.connect("roads.gpkg", isolation_level=None)) as connection:
        connection.execute("ALTER TABLE defects ADD COLUMN crew TEXT DEFAULT NULL")
        connection.execute("UPDATE defects SET crew = 'north' WHERE id = 1")
    segments = survey(**autumn, **keys, severity={NAME: 5}).segments
    assert [(each["name"], each["length_m"], each["score"]) for each in segments[:2]] == [
        ("Main", 50, 50)
    ] * 2
    for drive in (spring, autumn):
        survey(**drive, **keys, spacing=3, replace=True)
    assert pyogrio.raw.read("roads.gpkg", "defects", columns=["crew"])[3][0][0] == "north"
    assert pyogrio.read_info("roads.gpkg", "roads")["features"] == 1


@pytest.mark.skipif(not shutil.which("ogrinfo"), reason="needs GDAL's tools")
def test_a_spatial_index_that_gdal_adds_is_kept_up(survey, spring, autumn):
    survey(**spring, database="roads.gpkg")
    subprocess.run(
        ["ogrinfo", "roads.gpkg", "-sql", "SELECT CreateSpatialIndex('defects', 'geom')"], check=True
    )
    survey(**autumn, database="roads.gpkg")
    command = ["ogrinfo", "-ro", "-so", "-spat", "9", "59", "11", "61", "roads.gpkg", "defects"]
    listing = subprocess.run(command, capture_output=True, text=True, check=True)
    assert ("Feature Count: 7" in listing.stdout, listing.stderr) == (True, "")


def test_other_files_are_refused_as_the_database_and_left_alone(survey, spring, tmp_path):
    survey(**spring, database="newer.gpkg")
    with closing(sqlite3.connect("newer.gpkg", isolation_level=None)) as connection:
        connection.execute("UPDATE roaddet SET format_version = 2")
    write(tmp_path / "text.gpkg", "words " * 99)
    for name, message in {"newer.gpkg": "format version 2", "text.gpkg": "not a database"}.items():
        before = (tmp_path / name).read_bytes()
        with pytest.raises(roaddet.UserError, match=message):
            survey(**spring, database=name)
        assert (tmp_path / name).read_bytes() == before


def test_the_clocks_must_overlap_and_can_be_set(survey, spring, tmp_path, capsys):
    local = {"source": film(tmp_path / "local.mp4", FIRST, SPRING + 7200), "gps": spring["gps"]}
    with pytest.raises(
        roaddet.UserError, match=r"(?s)drive.gpx: 2024-04-01T08:00:00Z to .*video: 2024-04-01T10:00:00Z to"
    ):
        survey(**local)
    places = [each["latitude"] for each in survey(**spring).defects]
    for keys in (
        ["start=2024-04-01T10:00:00+02:00"],
        ["start=2024-04-01 10:00", "timezone=Europe/Oslo"],
        ["start=track"],
    ):
        assert [each["latitude"] for each in survey(*keys, **local).defects] == places
    late = survey(**local, start=as_text(SPRING + 12))
    assert [each["placement"] for each in late.defects][-2:] == ["none"] * 2
    assert "outside the track or in its gaps, and have no position" in capsys.readouterr().out


def test_the_suggested_command_stores_the_same_survey(survey, spring, capsys):
    first = survey(**spring, start="2024-04-01T10:00:01", timezone="Europe/Oslo", segment_length=50)
    again = roaddet.survey(*shlex.split(capsys.readouterr().out.partition("Next: roaddet survey")[2]))
    assert (again.defects, again.segments) == (first.defects, first.segments)
    assert pyogrio.read_info("roads.gpkg", "defects")["features"] == 6


def test_clips_continue_each_other_and_a_broken_one_is_named(survey, spring, autumn, tmp_path):
    film(tmp_path / "clips/b.mp4", FIRST, SPRING, end=2)  # a pothole is in view across the cut
    film(tmp_path / "clips/a.mp4", FIRST, SPRING + 2, begin=2)
    write(tmp_path / "clips/c.mp4", "")
    shutil.copy("clips/b.mp4", "clips/event.mp4")
    result = survey(source="clips", gps=spring["gps"], database="roads.gpkg")
    assert [each["latitude"] for each in result.defects] == pytest.approx(
        [each["latitude"] for each in survey(**spring).defects], abs=1e-5
    )
    assert ["c.mp4" in problem for problem in result.unreadable] == [True]
    assert survey(source=["clips/c.mp4", autumn["source"]], gps=autumn["gps"], database="roads.gpkg").added
    film(tmp_path / "clips/rear.mp4", FIRST, SPRING + 2, end=3)
    with pytest.raises(roaddet.UserError, match=r"a\.mp4 and rear\.mp4 were filmed at the same time"):
        survey(source="clips")


def test_without_a_track_defects_are_counted_by_time(survey, spring, open_page):
    result = survey(source=spring["source"])
    assert [(each["latitude"], each["placement"]) for each in result.defects] == [(None, "none")] * 6
    passed_at = [FIRST._driven.searchsorted(each.corners[0, 1] - 3) / 100 for each in FIRST.defects]
    assert [each["seconds"] for each in result.defects] == pytest.approx(passed_at, abs=0.6)
    page = open_page(result.out / "map.html")
    page.locator("#list button").first.click()
    assert "It has no position." in page.locator(".card").inner_text()


def test_geotagged_photos(survey, tmp_path):
    for time, longitude, latitude in FIRST.fixes(np.random.default_rng(), 0, 0)[0][:-1]:
        exif = Image.Exif()
        exif.get_ifd(IFD.GPSInfo).update(
            {GPS.GPSLatitude: (0, latitude * 60, 0), GPS.GPSLongitude: (10, longitude % 1 * 60, 0)}
        )
        exif.get_ifd(IFD.Exif)[Base.DateTimeOriginal] = f"2024:04:01 08:00:{time:02.0f}"
        Image.fromarray(picture_of(FIRST, time)).save(
            write(tmp_path / f"photos/{99 - time}.jpg", ""), exif=exif
        )
    defects = survey(source="photos", out="photos/first").defects
    assert survey(source="photos", out="photos/second").defects == defects
    errors = position_errors(
        FIRST, [(each["class"], (each["longitude"], each["latitude"])) for each in defects]
    )
    assert (len(defects) == len(errors) >= 5, errors.max() < 1.5) == (True, True)


def test_the_map_filters_and_answers_clicks_offline(survey, spring, autumn, open_page):
    survey(**spring, database="roads.gpkg")
    result = survey(**autumn, database="roads.gpkg")
    page, (gone,) = open_page(result.out / "map.html"), [d for d in result.defects if d["status"] == "gone"]

    def click_where_it_was():
        spot = page.evaluate(
            "place => map.latLngToContainerPoint(place)", [gone["latitude"], gone["longitude"]]
        )
        page.locator("#map").click(position=spot)
        return page.locator(".card").inner_text()

    assert click_where_it_was().startswith(f"{NAME} #2, gone")
    assert page.evaluate("document.querySelector('.card img').naturalWidth") > 9
    page.get_by_label("gone (1)").uncheck()
    assert page.locator("#count").inner_text() == "6 of 7 defects"
    page.locator("#worst button").first.click()
    assert "3 defects in 100 m" in page.locator(".card").inner_text()
    page.locator("#classes input").uncheck()
    assert (page.locator("#list li").count(), page.locator("#x").count(), page.requests) == (0, 0, [])
    with page.expect_request("https://tile.openstreetmap.org/**"):  # which the offline page cannot send
        page.locator("#basemap").check()


def test_a_map_of_20000_defects_has_no_element_for_each(survey, spring, tmp_path, open_page):
    result = survey(**spring)
    places = np.random.default_rng(0).uniform(0, 0.2, (20_000, 2)) + np.array([10, 60])
    defects = [
        ({"type": "Point", "coordinates": p}, result.defects[0] | {"id": n})
        for n, p in enumerate(places.tolist())
    ]
    write_survey(
        result.out, defects, [], {"title": "", "summary": "", "classes": [NAME], "basemap": "https://x"}
    )
    page = open_page(result.out / "map.html", 375)
    assert page.locator("#count").inner_text() == "20,000 of 20,000 defects"
    assert page.locator("*").count() < 500
    page.locator("#list button").nth(7).click()
    page.wait_for_function("document.querySelector('.card img').naturalWidth > 9")  # from its file


def test_real_media_with_real_weights(tiny_run, real_data):
    media, keys = real_data / "media", {"weights": tiny_run.weights, "threshold": 1}
    drive = {"source": media / "highway.mp4", "gps": media / "around-visnjan-with-car.gpx"}
    with pytest.raises(roaddet.UserError, match=r"(?s)2020-12-18T06:15:50Z.*2016-08-28T21:16:08Z"):
        roaddet.survey(**keys, **drive)
    segments = roaddet.survey(**keys, **drive, start="2020-12-18T06:17:40Z").segments
    assert [each["score"] for each in segments] == [100, 100]
    photos = roaddet.survey(**keys | {"threshold": 0.001}, source=media / "gps_photos").defects
    assert {(each["placement"], round(each["latitude"], 3)) for each in photos} == {("camera", 43.467)}
