import pytest

from roaddet.core.errors import UserError
from roaddet.core.files import atomic_write, read_text
from roaddet.data.layout.walking import list_files
from tests.helpers import write


def test_a_failed_write_keeps_the_old_file_and_leaves_nothing_behind(tmp_path):
    path = write(tmp_path / "a.txt", "old")

    def write_half():
        with atomic_write(path) as file:
            file.write("new")
            raise OSError(28, "No space left on device")

    with pytest.raises(UserError, match=r"a\.txt: No space left"):
        write_half()
    assert [(p.name, p.read_text()) for p in tmp_path.iterdir()] == [("a.txt", "old")]


def test_listing_skips_hidden_files_and_follows_links_without_circling(tmp_path):
    for name in ("set/b.jpg", "set/._b.jpg", "set/.git/c.jpg", "set/__MACOSX/d.jpg", "elsewhere/e.jpg"):
        write(tmp_path / name, "")
    (tmp_path / "set/linked").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "set/circle").symlink_to(tmp_path / "set")
    assert list_files(tmp_path / "set") == [tmp_path / "set/b.jpg", tmp_path / "set/linked/e.jpg"]


def test_text_is_utf8_with_or_without_a_mark(tmp_path):
    assert read_text(write(tmp_path / "a", "\ufeff道路\r\n")) == "道路\n"
    with pytest.raises(UserError, match="not UTF-8"):
        read_text(write(tmp_path / "b", "道路".encode("shift_jis")))
