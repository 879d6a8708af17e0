import errno
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from roaddet.core import output_folder
from roaddet.core.errors import UserError
from roaddet.core.output_folder import OutputFolder
from roaddet.core.output_record import RECORD
from roaddet.data.layout.walking import list_files
from tests.helpers import ROOT, write

OUT = Path("out")


def publish(files, command="predict", out=OUT, overwrite=True, inputs=()):
    folder = OutputFolder(command, out, overwrite, inputs)
    with folder.writing() as staging:
        for name, text in files.items():
            write(staging / name, text)
    return folder.path


def contents(folder=OUT):
    files = (path for path in folder.rglob("*") if path.is_file() and path.name not in (".lock", RECORD))
    return {path.relative_to(folder).as_posix(): path.read_text() for path in files}


def test_stale_files_go_and_the_users_stay_at_any_depth():
    publish({"a": "1", "stale": "1", "d/e/stale": "1", "gone/stale": "1"})
    publish({"model": "other"}, "export")
    mine = {"notes": "mine", "d/e/f/photo.jpg": "mine", "d/.hidden": "mine"}
    for name, text in mine.items():
        write(OUT / name, text)
    with pytest.raises(UserError, match="overwrite=true"):
        publish({"a": "2"}, overwrite=False)
    publish({"a": "2"})
    assert contents() == {"a": "2", "model": "other"} | mine
    assert not (OUT / "gone").exists()


def test_an_edited_file_is_kept_beside_the_new_one(capsys):
    for edit in ("first edit", "second edit"):
        publish({"a.txt": "1"})
        write(OUT / "a.txt", edit)
    publish({"a.txt": "2"})
    assert contents() == {"a.txt": "2", "a.txt.bak": "first edit", "a.txt.2.bak": "second edit"}
    assert "a.txt.2.bak" in capsys.readouterr().out


@pytest.mark.parametrize("mine", ["d/new", "d", "d/new/below"])
def test_a_users_file_in_the_way_stops_the_command_and_nothing_changes(mine):
    publish({"a": "1", "old/b": "1"})
    write(OUT / mine, "mine")
    with pytest.raises(UserError, match="Move it"):
        publish({"a": "2", "d/new": "2"})
    assert contents() == {"a": "1", "old/b": "1", mine: "mine"}


def test_an_input_is_neither_deleted_nor_replaced():
    publish({"a": "1", "combination.json": "1"})
    publish({"a": "2"}, inputs=[OUT / "combination.json"])
    with pytest.raises(UserError, match="which it would replace"):
        publish({"combination.json": "3"}, inputs=[OUT / "combination.json"])
    assert contents() == {"a": "2", "combination.json": "1"}


def test_a_record_deletes_nothing_outside_its_folder(tmp_path):
    outside = write(tmp_path / "outside/file", "mine")
    publish({"a": "1", "d/b": "1"})
    (OUT / "link").symlink_to(outside.parent)
    (OUT / "file").symlink_to(outside)
    names = ["../outside/file", "d/../../outside/file", str(outside), "link/file", "file", "", "..", "\0/a"]
    write(OUT / RECORD, json.dumps({"files": {"predict": dict.fromkeys([*names, "a"], "any")}}))
    publish({"a": "2"})
    with pytest.raises(UserError, match="is a link"):
        publish({"link/file": "2"})
    assert contents(outside.parent) == {"file": "mine"}
    assert ((OUT / "a").read_text(), (OUT / "file").is_symlink()) == ("2", True)


@pytest.mark.parametrize("text", ["", "[]", '{"files": 3}'])
def test_a_damaged_record_loses_no_file(text):
    publish({"a": "1", "b": "1"})
    write(OUT / RECORD, text)
    publish({"a": "2"})
    assert contents() == {"a": "2", "a.bak": "1", "b": "1"}


@pytest.mark.parametrize("failing", range(4))
def test_a_disk_that_fails_at_any_move_leaves_the_earlier_result(monkeypatch, failing):
    publish({"a": "1", "d/b": "1"})
    before, moves = (OUT / RECORD).read_text(), []

    def rename(source, target):
        moves.append(source)
        if len(moves) == failing + 1:
            raise OSError(errno.ENOSPC, "No space left on device")
        source.replace(target)

    monkeypatch.setattr(output_folder, "rename", rename)
    with pytest.raises(UserError, match=r"^Cannot write out.*No space left on device\.$"):
        publish({"a": "2", "e/c": "2"})
    assert (contents(), (OUT / RECORD).read_text()) == ({"a": "1", "d/b": "1"}, before)


def test_a_second_command_is_refused_and_fresh_folders_differ():
    with OutputFolder("convert", OUT).writing() as staging:
        write(staging / "a", "first")
        with pytest.raises(UserError, match="Another run is writing to out"):
            publish({"a": "second"})
    assert contents() == {"a": "first"}
    assert len({publish({"a": "1"}, out=None) for _ in range(5)}) == 5


def test_a_failed_command_leaves_no_folder():
    with pytest.raises(FileExistsError):
        publish({"a": "1", "a/b": "1"}, out=OUT / "deep")
    assert not OUT.exists()


@pytest.mark.parametrize("out", [OUT, None])
def test_the_next_command_clears_what_a_killed_one_staged(out):
    script = (
        "import os, pathlib; from roaddet.core.output_folder import OutputFolder\n"
        f"with OutputFolder('convert', pathlib.Path('out') if {bool(out)} else None).writing() as staging:\n"
        "    (staging / 'half').touch(); os._exit(9)"
    )
    subprocess.run([sys.executable, "-c", script], env=os.environ | {"PYTHONPATH": str(ROOT)})
    assert len(list(Path().rglob("half"))) == 1
    publish({"a": "1"}, out=out, overwrite=False)
    assert list(Path().rglob("half")) == []


def test_folders_of_earlier_releases_are_overwritten_without_loss():
    for name in (".roaddet-convert", "images/a.jpg", "images/mine.jpg", "annotations/a.xml"):
        write(OUT / name, "old")
    publish({"images/a.jpg": "old", "annotations.json": "new"}, "convert")
    kept = dict.fromkeys(
        [".roaddet-convert", "images/a.jpg", "images/mine.jpg", "annotations/a.xml.bak"], "old"
    )
    assert contents() == kept | {"annotations.json": "new"}

    for name in ("drawings/.roaddet-drawings", "drawings/a.jpg", "drawings/mine.jpg", "submission.csv"):
        write(Path("found", name), "old")
    assert contents(publish({"drawings/a.jpg": "new"}, out=Path("found"))) == {
        "drawings/a.jpg": "new",
        **dict.fromkeys(["drawings/.roaddet-drawings", "drawings/mine.jpg", "submission.csv.bak"], "old"),
    }


def test_a_walk_skips_outputs_unless_it_starts_at_them():
    root = Path("roads")
    photos = [write(root / "a.jpg", ""), write(root / "day/b.jpg", "")]
    for out in (root, root / "day", root / "runs/new"):
        publish({"drawings/a.jpg": ""}, out=out)
    publish({"images/a.jpg": ""}, "convert", root / "sets/train")
    assert list_files(root) == photos
    assert list_files(root / "drawings") == [root / "drawings/a.jpg"]
    assert list_files(root / "sets/train") == list_files(root / "sets") == [root / "sets/train/images/a.jpg"]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("annotations/day/a.xml", "old"),
        ("labels/day/a.txt", "old"),
        ("annotations.json", '{"images": [{"file_name": "day/a.png"}]}'),
    ],
)
def test_nothing_of_an_earlier_releases_conversion_stays_as_data(name, text):
    mine = {".roaddet-convert": "", "images/day/mine.jpg": "mine"}
    old = {name: text, "images/day/a.png": "old"}
    for file, content in (mine | old).items():
        write(OUT / file, content)
    new = {"images/test/b.jpg": "new", "labels/test/b.txt": "new"}
    publish(new, "convert")
    assert contents() == mine | new | {f"{file}.bak": content for file, content in old.items()}


@pytest.mark.parametrize("moves", [1, 3])
def test_a_convert_that_is_killed_among_its_moves_is_not_read_until_it_is_repeated(moves):
    files = {"images/a.jpg": "1", "labels/a.txt": "1"}
    source = write(OUT / "raw/a.jpg", "")
    publish(files, "convert")
    script = (
        "import os; from roaddet.core import output_folder; from pathlib import Path\n"
        f"steps = iter([os.replace] * {moves} + [lambda *_: os._exit(9)])\n"
        "output_folder.rename = lambda *paths: next(steps)(*paths)\n"
        "with output_folder.OutputFolder('convert', Path('out'), True).writing() as staging:\n"
        "    (staging / 'images').mkdir(); (staging / 'images/b.jpg').touch(); (staging / 'b.txt').touch()"
    )
    subprocess.run([sys.executable, "-c", script], env=os.environ | {"PYTHONPATH": str(ROOT)})
    for folder in (OUT, OUT / "images"):
        with pytest.raises(UserError, match=r"convert has not finished writing .*out"):
            list_files(folder)
    assert list_files(source.parent) == [source]
    publish(files, "convert")
    assert list_files(OUT) == [OUT / name for name in (*files, "raw/a.jpg")]


@pytest.mark.parametrize(
    ("mine", "converted", "is_read"),
    [
        ("test/b.jpg", "train", True),
        ("train/b.jpg", "val", True),
        ("sets/RDDtest/b.jpg", "sets/RDDtrain", True),
        ("LICENSE", "czech", True),
        ("raw/a.jpg", "val", False),  # its source
        ("train/b.jpg", "training", False),
        ("test/b.jpg", "yolo", False),
        ("b.jpg", "runs/train", False),
        ("clip.mp4", "frames", False),
    ],
)
def test_a_converted_folder_is_read_where_it_supplies_what_the_data_lacks(mine, converted, is_read):
    expected = {write(OUT / mine, "pixels")}
    publish({"images/a.jpg": "pixels"}, "convert", OUT / converted)
    if is_read:
        expected.add(OUT / converted / "images/a.jpg")
    assert set(list_files(OUT)) == expected


def test_what_the_user_adds_to_an_output_folder_is_read_or_named(capsys):
    publish({"audit.json": ""}, "audit", OUT / "japan")
    publish({"drawings/a.jpg": ""}, out=OUT / "found")
    added = write(OUT / "japan/a.jpg", "")
    assert (list_files(OUT), capsys.readouterr().out) == ([added], "")
    (OUT / "found/drawings").rename(OUT / "found/kept")
    assert list_files(OUT) == [added]
    assert f"{(OUT / 'found/kept/a.jpg').absolute()} and any others" in capsys.readouterr().out
