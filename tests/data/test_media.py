from pathlib import Path

import pytest

from roaddet.core.errors import UserError
from roaddet.data.images.media import find_media
from tests.helpers import write


@pytest.fixture(autouse=True)
def _tree(tmp_path):
    for name in ("a.jpg", "b.PNG", "deep/c.jpg", "deep/d e.jpg", "deep/.hidden.jpg", "v.mp4", "notes.xml"):
        write(tmp_path / "in [1]" / name, "")


def found(*sources):
    media = find_media(list(map(Path, sources)))
    return media.root.absolute().name, media.images + media.videos


@pytest.mark.parametrize(
    ("source", "root", "names"),
    [
        ("in [1]", "in [1]", ["a.jpg", "b.PNG", "deep/c.jpg", "deep/d e.jpg"]),
        ("in [1]/v.mp4", "in [1]", ["v.mp4"]),
        ("in [1]/*.jpg", "in [1]", ["a.jpg"]),
        ("in [1]/**/*.jpg", "in [1]", ["a.jpg", "deep/c.jpg", "deep/d e.jpg"]),
        ("in [1]/**", "in [1]", ["a.jpg", "b.PNG", "deep/c.jpg", "deep/d e.jpg", "v.mp4"]),
        ("in [1]/deep/[c]*", "deep", ["c.jpg"]),
        ("in [1]/d*/../a.jpg", "in [1]", ["a.jpg"]),
    ],
)
def test_names_start_at_the_folder_that_the_source_fixes(source, root, names):
    assert found(source) == (root, names)


def test_a_list_as_people_save_it_keeps_its_order_and_its_missing_files(tmp_path):
    lines = ["# mine", "deep\\c.jpg ", "", '"./deep/d e.jpg"', "gone.jpg", "in [1]/b.PNG", "deep/c.jpg"]
    write(tmp_path / "in [1]/list.txt", "\ufeff" + "\r\n".join([*lines, str(tmp_path / "in [1]/a.jpg")]))
    assert found("in [1]/list.txt") == (
        "in [1]",
        ["deep/c.jpg", "deep/d e.jpg", "gone.jpg", "b.PNG", "a.jpg"],
    )


def test_no_existing_file_lies_outside_the_root(tmp_path):
    write(tmp_path / "lists/all.txt", "../in [1]/a.jpg\n../in [1]/deep/c.jpg\n")
    assert found("lists/all.txt") == ("in [1]", ["a.jpg", "deep/c.jpg"])
    write(tmp_path / "in [1]/list.txt", f"a.jpg\n{tmp_path}/gone/b.jpg")
    assert found("in [1]/list.txt") == ("in [1]", ["a.jpg", "../gone/b.jpg"])
    write(tmp_path / "other/a.jpg", "")
    assert found("in [1]/a.jpg", "other") == (tmp_path.name, ["in [1]/a.jpg", "other/a.jpg"])


@pytest.mark.parametrize(
    ("source", "content", "message"),
    [
        ("in [1]/*.bmp", None, "gives no video"),
        ("in [1]/notes.xml", None, "is not an image"),
        ("list.txt", "", "None is found"),
        ("list.txt", "0 0.5 0.5 0.1 0.1", "None is found, such as 0 0.5"),
        ("list.txt", "x" * 5000, "None is found"),
        ("list.txt", "a.jpg".encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_source_without_media_says_why(tmp_path, source, content, message):
    if content is not None:
        write(tmp_path / source, content)
    with pytest.raises(UserError, match=message):
        found(source)
