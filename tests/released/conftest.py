import json
import shutil
import tarfile
from functools import cache
from pathlib import Path

import pytest

pytest.register_assert_rewrite("tests.released.archives")


@pytest.fixture(scope="session")
def unpacked(tmp_path_factory):
    @cache
    def folder_of(commit):
        folder = tmp_path_factory.mktemp(commit)
        with tarfile.open(Path(__file__).with_name(f"{commit}.tar.xz")) as archive:
            archive.extractall(folder, filter="data")
        return folder

    return folder_of


@pytest.fixture
def release(request, unpacked, tmp_path, monkeypatch):
    """Work in a copy of the files that a release wrote. Their paths are relative to it."""
    folder = shutil.copytree(unpacked(request.param), tmp_path / request.param)
    monkeypatch.chdir(folder)
    yield folder
    monkeypatch.chdir(tmp_path)
    shutil.rmtree(folder)  # a hundred megabytes for each test would add up


@pytest.fixture
def record(request, release):
    """What the release itself made of one of its files."""
    return json.loads((release / "records" / f"{request.param}.json").read_text())
