"""Against a server of our own on loopback, with archives laid out as the published ones are described."""

import hashlib
import io
import random
import shlex
import shutil
import socket
import tarfile
import threading
import time
import zipfile
from pathlib import Path
from types import SimpleNamespace

import pytest

import roaddet
from roaddet.cli.main import run
from roaddet.data.download import figshare, remote_file
from roaddet.data.presets import PRESETS
from roaddet.data.reading import read_dataset
from tests.figshare import pack, serve
from tests.helpers import start, voc_xml, write, write_image


def zipped(files):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def tarred(files):
    """A content of None makes a link."""
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w:gz") as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size, member.type = len(content or b""), tarfile.REGTYPE if content else tarfile.SYMTYPE
            archive.addfile(member, io.BytesIO(content) if content else None)
    return buffer.getvalue()


@pytest.fixture
def labelled(tmp_path):
    picture = write_image(tmp_path / "a.jpg").read_bytes()

    def files(folder, images="images", labels="annotations/xmls", label="D00"):
        xml = voc_xml((label, [1, 2, 30, 40])).encode()
        return {f"{folder}/{images}/a.jpg": picture, f"{folder}/{labels}/a.xml": xml}

    return files


@pytest.fixture(autouse=True)
def pauses(monkeypatch):
    """The seconds that a download would have waited. No test reaches the published address."""
    monkeypatch.setattr(figshare, "URL", "unpatched")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(remote_file, "time", SimpleNamespace(sleep=(seconds := []).append))
    return seconds


def publish(archive, label="D00"):
    """Pack three countries, whose pictures are noise so that they do not compress."""
    sources = archive.parent / "sources"
    for country, size in {"Czech": 200_000, "India": 300_000, "Norway": 900_000}.items():
        write(sources / country / f"train/{country}_0.jpg", random.Random(country + label).randbytes(size))
        write(sources / country / f"train/{country}_0.xml", voc_xml((label, [1, 2, 30, 40])))
        write(sources / country / f"test/{country}_1.jpg", b"unlabelled")
    return pack(archive, {folder.name: folder for folder in sources.iterdir()})


@pytest.fixture
def server(monkeypatch, tmp_path):
    with serve(publish(tmp_path / "figshare.zip")) as server:
        monkeypatch.setattr(figshare, "URL", server.url)
        yield server


def files_in(folder):
    files = (path for path in Path(folder).rglob("*") if path.is_file() and path.name != ".lock")
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def is_as_published(country):
    found, source = files_in(f"datasets/RDD2022/{country}"), files_in(f"sources/{country}")
    return found == {
        f"train/images/{country}_0.jpg": source[f"train/{country}_0.jpg"],
        f"train/annotations/xmls/{country}_0.xml": source[f"train/{country}_0.xml"],
        f"test/images/{country}_1.jpg": b"unlabelled",
    }


def bytes_sent(server):
    total = sum(length for _, length in server.sent)
    server.sent.clear()
    return total


def in_large_answers(*faults):
    """A fault for each of the next answers that carry pictures."""
    faults = list(faults)
    return lambda _, length: faults.pop(0) if faults and length > 10_000 else None


def cut_at(length):
    return lambda body: [body[:length]]


def test_only_the_chosen_country_is_fetched_and_only_once(server, capsys):
    assert b"PK\6\6" in server.path.read_bytes()[-100:]  # Zip64's end record
    assert roaddet.download("countries=[czech]").added == ["Czech"]
    assert is_as_published("Czech")
    assert 200_000 < bytes_sent(server) < 202_000
    output = capsys.readouterr().out
    assert "CC BY-SA 4.0" in output
    assert "10.1002/gdj3.260" in output
    assert "has Czech. Not downloaded: China_Drone, China_MotorBike, India, Japan, Norway" in output
    assert roaddet.download("countries=[Czech]").added == []
    assert roaddet.download("countries=[Czech]", archive=server.url).added == []
    assert bytes_sent(server) == 0
    assert roaddet.download().added == ["India", "Norway"]
    assert 1_200_000 < bytes_sent(server) < 1_204_000
    assert not Path("datasets/RDD2022/.downloads").exists()


@pytest.mark.parametrize("given", ["nothing", "the whole", "the whole, by URL", "one zip", "one zip, by URL"])
def test_rdd2020_takes_its_training_set_from_any_copy(server, tmp_path, capsys, given):
    if "one zip" in given:
        server.path = write(tmp_path / "India.zip", zipfile.ZipFile(server.path).read("RDD2022/India.zip"))
    archive = None if given == "nothing" else server.url + "?a=1&b=2" if "URL" in given else server.path
    result = roaddet.download(data="rdd2020", archive=archive)
    assert result.added == (["train/India"] if "one zip" in given else ["train/Czech", "train/India"])
    assert result.out == PRESETS["rdd2020"].locate(Path("datasets"))
    assert set(files_in(result.out / "train/India")) == {"images/India_0.jpg", "annotations/xmls/India_0.xml"}
    assert "data.mendeley.com" in capsys.readouterr().out


@pytest.mark.parametrize("year", ["rdd2020", "rdd2022"])
def test_the_command_that_train_suggests_gets_the_data(server, tmp_path, year):
    with pytest.raises(roaddet.UserError) as error:
        PRESETS[year].locate(root := tmp_path / "my data")
    assert run(shlex.split(str(error.value).split("`")[1])[1:]) == 0
    assert PRESETS[year].countries_in(PRESETS[year].locate(root)) == ["Czech"]


def test_overwrite_is_refused_where_a_country_is_there_and_keeps_its_edited_labels(server):
    roaddet.download("countries=[Czech]", overwrite=True)
    label = write(Path("datasets/RDD2022/Czech/train/annotations/xmls/Czech_0.xml"), "edited")
    with pytest.raises(roaddet.UserError, match=r"does not replace Czech.*move or delete its folder"):
        roaddet.download("countries=[Czech,India]", overwrite=True)
    assert label.read_text() == "edited"


def test_rdd2018_says_where_to_get_it_and_fetches_nothing(server):
    advice = r"RoadDamageDataset\.tar\.gz through https://github.*data=rdd2018 .*archive=FILE"
    with pytest.raises(roaddet.UserError, match=advice):
        roaddet.download(data="rdd2018")
    with pytest.raises(roaddet.UserError, match=advice):
        PRESETS["rdd2018"].locate(Path("datasets"))
    assert bytes_sent(server) == 0
    with pytest.raises(roaddet.UserError, match="holds nothing of RDD2018"):
        roaddet.download(data="rdd2018", archive=server.url)


def test_a_mirror_of_the_authors_archives_unpacks_to_where_train_looks(labelled, tmp_path):
    for name, content in {
        "RDD2022_Czech.zip": zipped(labelled("Czech/train")),
        "RoadDamageDataset.tar.gz": tarred(labelled("RoadDamageDataset/Adachi", "JPEGImages", "Annotations")),
        "train.tar.gz": tarred(labelled("train/India") | labelled("train/Japan")),
        **{f"{part}.tar.gz": tarred({f"{part}/India/images/b.jpg": b"x"}) for part in ("test1", "test2")},
    }.items():
        write(tmp_path / "mirror" / name, content)
    commands = [["data=rdd2018"], ["data=rdd2020", "countries=India"], ["countries=Czech"]]
    with serve(tmp_path / "mirror") as server:
        added = [roaddet.download(*keys, mirror=server.url).added for keys in commands * 2]
    assert added == [["Adachi"], ["train/India", "test1/India", "test2/India"], ["Czech"], [], [], []]
    assert [[r.name for r in read_dataset(p.locate(Path("datasets"))).records] for p in PRESETS.values()] == [
        ["Adachi/JPEGImages/a.jpg"],
        ["train/India/images/a.jpg"],
        ["Czech/train/images/a.jpg"],
    ]


def test_dropped_connections_and_refusals_cost_no_byte_twice(server, pauses):
    server.fault = in_large_answers(cut_at(50_000), 403, 429, 503, cut_at(0), *[cut_at(10_000)] * 7)
    roaddet.download(countries="Czech")
    assert is_as_published("Czech")
    assert bytes_sent(server) < 202_000
    assert pauses == [1, 2, 7, 8, 16, *[1] * 7]  # 7 is the server's Retry-After


def test_each_request_gets_a_new_redirect(server, monkeypatch, pauses):
    now = [0]

    def outlast_the_link(body):
        now[0] += 60
        yield body[:50_000]

    monkeypatch.setattr("tests.figshare.time", SimpleNamespace(monotonic=lambda: now[0]))
    server.fault = lambda *_: outlast_the_link
    roaddet.download(countries="Czech")
    assert is_as_published("Czech")
    assert pauses == [1] * 4


@pytest.mark.parametrize(("status", "tries"), [(404, 1), (403, 6), (429, 6), (500, 6), (202, 1)])
def test_a_lasting_refusal_ends_with_another_way(server, pauses, status, tries):
    server.fault = lambda *_: status
    with pytest.raises(
        roaddet.UserError, match=rf"(?s)files/1: .*{status}[^\n]*\nA copy that .*archive=FILE"
    ):
        roaddet.download()
    assert len(pauses) + 1 == tries
    assert files_in("datasets") == {}


@pytest.mark.parametrize("form", ["nested", "one zip"])
@pytest.mark.parametrize("meanwhile", ["nothing", "the file changes", "ranges are ignored"])
def test_the_next_command_goes_on_or_starts_anew(server, tmp_path, form, meanwhile):
    def offer(label):
        whole = publish(tmp_path / "figshare.zip", label)
        if form == "one zip":
            server.path = write(tmp_path / "Czech.zip", zipfile.ZipFile(whole).read("RDD2022/Czech.zip"))

    offer("D00")
    server.fault = in_large_answers(cut_at(150_000), 404)
    with pytest.raises(roaddet.UserError, match="same command goes on"):
        roaddet.download(countries="Czech")
    assert PRESETS["rdd2022"].find(Path("datasets")) is None
    if meanwhile == "the file changes":
        offer("D20")
    server.takes_ranges = meanwhile != "ranges are ignored"
    server.sent.clear()
    assert roaddet.download(countries="Czech").added == ["Czech"]
    assert is_as_published("Czech")
    assert (bytes_sent(server) < 53_000) == (meanwhile == "nothing")
    assert not Path("datasets/RDD2022/.downloads").exists()


def test_a_server_without_ranges_may_drop_connections_too(server):
    server.takes_ranges, server.fault = False, in_large_answers(None, cut_at(500_000), cut_at(100_000))
    assert roaddet.download(countries="India").added == ["India"]
    assert is_as_published("India")


def test_a_file_that_changes_in_mid_download_is_not_spliced(server):
    def replace_it(body):
        publish(server.path, "D20")
        yield body[:50_000]

    server.fault = in_large_answers(replace_it)
    with pytest.raises(roaddet.UserError, match="changed on the server"):
        roaddet.download(countries="Czech")
    roaddet.download(countries="Czech")
    assert is_as_published("Czech")


@pytest.mark.slow
def test_a_second_download_is_kept_out_until_the_first_is_killed_and_then_goes_on(server):
    def stall(body):
        yield body[:150_000]
        killed.wait(60)

    killed, server.fault = threading.Event(), in_large_answers(stall)
    part = Path("datasets/RDD2022/.downloads/Czech.zip")
    with start("download", f"archive={server.url}", "countries=Czech") as first:
        try:
            while not (part.exists() and part.stat().st_size == 150_000):
                assert first.poll() is None
                time.sleep(0.02)
            with pytest.raises(roaddet.UserError, match="Another run is writing"):
                roaddet.download(countries="Czech")
        finally:
            first.kill()
            killed.set()
    write(part.parent / ".unpacking-abc/India/train/images/half.jpg", b"as a kill while unpacking leaves it")
    server.sent.clear()
    roaddet.download(countries="Czech")
    assert is_as_published("Czech")
    assert bytes_sent(server) < 53_000
    assert not part.parent.exists()


def test_a_flipped_bit_in_transit_fails_the_crc_and_is_fetched_anew(server):
    server.fault = in_large_answers(lambda body: [body[:10], bytes([body[10] ^ 1]), body[11:]])  # in a date
    with pytest.raises(roaddet.UserError, match=r"Czech\.zip fails its CRC-32"):
        roaddet.download(countries="Czech")
    assert files_in("datasets") == {}
    roaddet.download(countries="Czech")
    assert is_as_published("Czech")


@pytest.mark.parametrize("check", ["MD5", "Bad CRC-32 for file 'RDD2022/Czech.zip'", "Czech_0.jpg"])
def test_each_checksum_of_a_copy_on_disk_is_checked(tmp_path, monkeypatch, check):
    content = publish(tmp_path / "a.zip").read_bytes()
    if check == "MD5":
        monkeypatch.setattr(figshare, "SIZE", len(content))
        monkeypatch.setattr(figshare, "MD5", hashlib.md5(content).hexdigest())
        assert roaddet.download(archive="a.zip", countries="India", out="whole").added == ["India"]
    elif check == "Czech_0.jpg":
        content = zipfile.ZipFile("a.zip").read("RDD2022/Czech.zip")
    write(tmp_path / "a.zip", content[:5000] + bytes([content[5000] ^ 1]) + content[5001:])
    with pytest.raises(roaddet.UserError, match=f"is damaged.*{check}"):
        roaddet.download(archive="a.zip", countries="Czech")
    assert files_in("datasets") == {}


def test_too_little_room_is_found_before_any_picture_is_fetched(server, monkeypatch):
    # The three countries take 1.4 MB, and Norway's zip lies beside them with another 0.9.
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=2**26 + 2_200_000))
    for archive in (server.url, server.path):
        with pytest.raises(roaddet.UserError, match=r"Czech, India, Norway needs .* fewer countries="):
            roaddet.download(archive=archive)
    assert bytes_sent(server) < 1000
    assert roaddet.download(countries=["Czech", "India"]).added == ["Czech", "India"]


def test_the_proxy_variables_are_heeded(server, monkeypatch):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{deaf.getsockname()[1]}/files/1"
        monkeypatch.setenv("http_proxy", server.url.removesuffix("/files/1"))
        with pytest.raises(roaddet.UserError, match=r"refused.*\nBehind a proxy, set https_proxy"):
            roaddet.download(archive=url, countries="Czech")
        monkeypatch.setenv("no_proxy", "")
        assert roaddet.download(archive=url, countries="Czech").added == ["Czech"]


def test_a_web_page_a_missing_file_and_a_missing_country_are_explained(server, tmp_path, capsys):
    with pytest.raises(roaddet.UserError, match="holds nothing of RDD2022 from Japan"):
        roaddet.download(countries="Japan")
    assert roaddet.download(countries="Czech,Japan").added == ["Czech"]
    assert "no training images from Japan" in capsys.readouterr().out
    with pytest.raises(roaddet.UserError, match=r"archive=a\.zip is neither a file"):
        roaddet.download(f"archive=[{server.url},a.zip]")
    server.path = write(tmp_path / "page.html", "<!doctype html>")
    with pytest.raises(roaddet.UserError, match="a web page"):
        roaddet.download()


def test_an_own_archive_stays_even_among_the_downloads(labelled, tmp_path):
    archive = write(tmp_path / "datasets/RDD2022/.downloads/Czech.zip", zipped(labelled("Czech/train")))
    assert roaddet.download(archive=archive).added == ["Czech"]
    assert archive.exists()


def test_an_own_archive_of_archives_gives_the_chosen_countries_and_stays(labelled, tmp_path):
    inner = {f"RDD2022/{c}.zip": zipped(labelled(f"{c}/train")) for c in ("China_Drone", "Czech", "Japan")}
    archive = write(tmp_path / "my copy.zip", content := zipped(inner))
    assert roaddet.download(archive=archive, countries=["China", "Japan"]).added == ["China_Drone", "Japan"]
    edited = write(tmp_path / "datasets/RDD2022/Japan/train/annotations/xmls/a.xml", voc_xml())
    assert roaddet.download(archive=archive).added == ["Czech"]
    assert (archive.read_bytes(), edited.read_text()) == (content, voc_xml())


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (lambda: zipped({"../../../escaped.txt": b"x"}), "outside its folder"),
        (lambda: tarred({"Czech/../../../../escaped.txt": b"x"}), "outside its folder"),
        (lambda: tarred({"Czech/link": None}), "a link"),
        (lambda: zipped({"a.zip": zipped({"b.zip": zipped({"c.zip": zipped({})})})}), "nested more than 3"),
        (lambda: zipped({"zeros": bytes(2**26 + 1)}), "far more"),
        (lambda: zipped({"Czech/train/images/a.jpg": b"x" * 99})[:-30], "damaged"),
        (
            lambda: (whole := tarred({"Czech/train/images/a.jpg": b"x"}))[:-8] + b"crc!" + whole[-4:],
            "damaged",
        ),
        (lambda: zipped({"readme.txt": b"x"}), "holds nothing of RDD2022"),
    ],
)
def test_a_bad_archive_leaves_nothing_behind(tmp_path, content, message):
    with pytest.raises(roaddet.UserError, match=message):
        roaddet.download(archive=write(tmp_path / "a.zip", content()))
    assert list(files_in(tmp_path)) == ["a.zip"]
