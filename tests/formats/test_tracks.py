from functools import reduce
from operator import xor

import numpy as np
import pytest

from roaddet.core.errors import UserError
from roaddet.core.times import as_text, parse_time, parse_zone
from roaddet.formats.geotags import read_geotag
from roaddet.formats.tracks import read_track, to_gpx
from tests.helpers import write

NOON = parse_time("2024-05-01T12:00:00Z")
FIXES = np.array([[NOON, -70.5, -33.25], [NOON + 1.5, -70.501, -33.251]])


def sentence(body):
    return f"${body}*{reduce(xor, body.encode()):02X}\r\n"


RMC = [
    sentence("GPRMC,120000.00,A,3315.0000,S,07030.0000,W,1,2,010524,,"),
    sentence("GNRMC,120001.50,A,3315.0600,S,07030.0600,W,1,2,010524,,"),
]
GGA = [
    sentence(f"GPGGA,{each}")
    for each in ("120000,3315.0,S,07030.0,W,1,8", "120001.5,3315.06,S,07030.06,W,1,8")
]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.gpx", to_gpx(FIXES)),
        ("a.GPX", "\ufeff" + to_gpx(FIXES[[1, 0, 0]]).replace("12:00:01.500Z", "14:00:01.5+02:00")),
        ("a.nmea", "".join(RMC)),
        ("a.txt", "[99]" + RMC[0] + GGA[0] + RMC[1][:30] + "\r\n" + RMC[1].replace("3315", "4315") + RMC[1]),
        ("a.log", sentence("GPRMC,115959,V,1111.0,N,01111.0,E,,,010524,,") + "\0\xff" + "".join(RMC)),
        ("a.nmea", "".join(GGA)),
        (
            "a.csv",
            "DATE,TIME,LATITUDE,N/S,LONGITUDE,E/W\n2024/05/01,9:00:00,N/A,,null,\n"
            "2024/05/01,14:00:00,33.25,S,70.5,W\n2024/05/01,14:00:01.5,33.251,S,70.501,W\n2024/05/01,14:0",
        ),
        (
            "a.csv",
            "time,lat,lon\n2024-05-01T12:00:00Z,-33.25,-70.5\n2024-05-01T12:00:01.5Z,-33.251,-70.501\n",
        ),
        (
            "a.csv",
            f"Longitude (deg),Latitude (deg),Timestamp\n-70.5,-33.25,{NOON * 1000}\n"
            f"0,0,{NOON * 1000 + 9}\n,,1\n\n-70.501,-33.251,{NOON * 1000 + 1500}",
        ),
        (
            "a.csv",
            "\ufeffsep=;\r\nDate;Time;Lat;Lng\r\n"
            "01.05.2024;14:00:00;-33,25;-70,5\r\n01.05.2024;14:00:01,5;-33,251;-70,501\r\n;;;\r\n",
        ),
        (
            "a.tsv",
            "date time\tlatitude\tlongitude\n2024/05/01 14:00:00\t33.25S\t70.5W\n"
            "2024/05/01 14:00:01.5\tS33.251\tW70.501",
        ),
    ],
)
def test_every_spelling_gives_the_same_fixes(tmp_path, name, content):
    fixes = read_track(write(tmp_path / name, content), parse_zone("Europe/Oslo"), around=NOON - 40_000)
    np.testing.assert_allclose(fixes, FIXES, rtol=0, atol=1e-7)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.gpx", "<gpx><trk>", "The track file .* is broken"),
        ("a.gpx", to_gpx(FIXES).replace("-33.2500000", "south"), "line 2: expected a number"),
        ("a.nmea", "".join(GGA), "no dates"),
        ("a.csv", "x,y\n1,2", "nor CSV with the columns"),
        ("a.csv", "time,lat,lon\n05/01/2024 12:00,1,2", "line 2: expected a time such as"),
        ("a.csv", "time,lat,lon\n1,6650000,597000", "WGS 84"),
        ("a.csv", "time,lat,lon\n", "no track point"),
    ],
)
def test_a_track_that_cannot_serve_says_why(tmp_path, name, content, message):
    with pytest.raises(UserError, match=message):
        read_track(write(tmp_path / name, content))


@pytest.mark.parametrize("text", ["t,y,x\n0,1,2\n1.5,1,2", "time (ms);lat;lon\n0;1;2\n1500;1;2"])
def test_a_count_from_the_start_is_in_seconds(tmp_path, text):
    assert read_track(write(tmp_path / "a.csv", text)).tolist() == [[0, 2, 1], [1.5, 2, 1]]


def test_real_tracks_and_photos(real_data):
    media = real_data / "media"
    car = read_track(media / "around-visnjan-with-car.gpx")
    assert (len(car), as_text(car[0, 0]), as_text(car[-1, 0])) == (
        104,
        "2020-12-18T06:15:50Z",
        "2020-12-18T06:24:24Z",
    )
    assert len(read_track(media / "track-with-empty-segment.gpx")) == 9
    for name, message in (("cerknicko-without-times", "no time for"), ("unicode_with_bom", "no track point")):
        with pytest.raises(UserError, match=message):
            read_track(media / f"{name}.gpx")
    tag = read_geotag(media / "gps_photos/DSCN0010.jpg", parse_zone("UTC"))
    assert tag.position == pytest.approx((11.8851267, 43.4674483))
    assert (as_text(tag.time), tag.heading) == ("2008-10-23T14:27:07Z", None)
