"""Against a server of our own on loopback, with archives laid out as the published ones are described."""

import io
import shutil
import tarfile
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import pytest

import roaddet
from roaddet.data import fetching
from roaddet.data.presets import PRESETS
from roaddet.data.reading import read_dataset
from tests.helpers import voc_xml, write, write_image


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


@pytest.fixture
def server(monkeypatch):
    """`cuts` says after how many bytes each of the next answers breaks off."""
    state = SimpleNamespace(files={}, cuts=[], starts=[], takes_ranges=True)

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            if (content := state.files.get(self.path[1:])) is None:
                return self.send_error(404)
            tag = f'"{hash(content)}"'
            is_range = state.takes_ranges and self.headers["If-Range"] == tag
            state.starts.append(start := int(self.headers["Range"][6:-1]) if is_range else 0)
            self.send_response(206 if is_range else 200)
            self.send_header("ETag", tag)
            self.send_header("Content-Length", len(content) - start)
            self.end_headers()
            return self.wfile.write(content[start:][: state.cuts.pop(0) if state.cuts else None])

        def log_message(self, *_):
            pass

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(fetching, "time", SimpleNamespace(sleep=lambda _: None))
    with HTTPServer(("127.0.0.1", 0), Handler) as http:
        threading.Thread(target=http.serve_forever, args=[0.01], daemon=True).start()
        state.get = lambda *keys: roaddet.download(*keys, mirror=f"http://127.0.0.1:{http.server_port}")
        yield state
        http.shutdown()


def images_of(preset, tmp_path):
    return {r.name: r.names for r in read_dataset(PRESETS[preset].locate(tmp_path / "datasets")).records}


def test_each_year_unpacks_to_where_train_looks(server, labelled, tmp_path, capsys):
    server.files = {
        "RDD2022_Czech.zip": zipped(labelled("Czech/train")),
        "RoadDamageDataset.tar.gz": tarred(labelled("RoadDamageDataset/Adachi", "JPEGImages", "Annotations")),
        "train.tar.gz": tarred(labelled("train/India") | labelled("train/Japan")),
        **{f"{part}.tar.gz": tarred({f"{part}/India/images/b.jpg": b"x"}) for part in ("test1", "test2")},
    }
    assert server.get("countries=[czech]").added == ["Czech"]
    assert "CC BY-SA 4.0" in (output := capsys.readouterr().out)
    assert "10.1002/gdj3.260" in output
    assert server.get("data=rdd2018").added == ["Adachi"]
    assert server.get("data=rdd2020", "countries=India").added == [
        "train/India",
        "test1/India",
        "test2/India",
    ]
    assert [list(images_of(preset, tmp_path)) for preset in PRESETS] == [
        ["Adachi/JPEGImages/a.jpg"],
        ["train/India/images/a.jpg"],
        ["Czech/train/images/a.jpg"],
    ]
    server.files = {}
    assert server.get("countries=[Czech]").added == server.get("data=rdd2018").added == []
    assert not list(tmp_path.glob("datasets/*/.*"))


@pytest.mark.parametrize("meanwhile", ["nothing", "the file changes", "ranges are refused"])
def test_a_broken_transfer_goes_on_or_starts_anew(server, labelled, tmp_path, meanwhile):
    server.files, server.cuts = {"RDD2022_Czech.zip": zipped(labelled("Czech/train"))}, [100, 100, 0, 0, 0]
    with pytest.raises(roaddet.UserError, match="same command goes on"):
        server.get("countries=[Czech]")
    assert server.starts[:3] == [0, 99, 198]
    label = "D20" if meanwhile == "the file changes" else "D00"
    if label != "D00":
        server.files = {"RDD2022_Czech.zip": zipped(labelled("Czech/train", label=label))}
    server.takes_ranges = meanwhile != "ranges are refused"
    server.get("countries=[Czech]")
    assert (server.starts[-1] > 0) == (meanwhile == "nothing")
    assert images_of("rdd2022", tmp_path) == {"Czech/train/images/a.jpg": [label]}


def test_a_missing_file_and_a_full_disk_are_explained(server, labelled, monkeypatch):
    with pytest.raises(roaddet.UserError, match=r"(?s)RDD2022_Czech\.zip.*Not Found.*archive=FILE"):
        server.get("countries=[Czech]")
    server.files = {"RDD2022_Czech.zip": zipped(labelled("Czech/train"))}
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=10))
    with pytest.raises(roaddet.UserError, match=r"GB free\. Make room"):
        server.get("countries=[Czech]")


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
    assert [path.name for path in tmp_path.rglob("*") if path.is_file()] == ["a.zip"]
