import ctypes
import os
import platform
import shutil
import sys
from pathlib import Path

import pytest
from hypothesis import settings

from roaddet.core import cache
from tests.helpers import TINY_RUN

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("needs a CUDA device")


@pytest.fixture(autouse=True)
def _work_in_a_scratch_folder(tmp_path, tmp_path_factory, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(cache, "user_cache_path", lambda _: tmp_path_factory.getbasetemp() / "cache")
    for name in [name for name in os.environ if name.startswith(("SLURM_", "ROADDET_DATA"))]:
        monkeypatch.delenv(name)


@pytest.fixture(autouse=True)
def _keep_the_captured_stderr_open(monkeypatch):
    """A sweep's logging set-up closes all handlers, and absl's would then close pytest's stderr."""
    if absl_logging := sys.modules.get("absl.logging"):
        monkeypatch.setattr(absl_logging.PythonHandler, "close", lambda _: None)


@pytest.fixture(autouse=True, scope="module")
def _return_freed_memory():
    """Training makes glibc keep what is freed, which would add up to over 10 GB."""
    yield
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


@pytest.fixture(scope="session")
def real_data():
    folder = os.environ.get("ROADDET_TEST_DATA")
    if not folder:
        pytest.skip("set ROADDET_TEST_DATA to the folder of real data")
    return Path(__file__).parents[1] / folder


@pytest.fixture(scope="session")
def scenes(tmp_path_factory):
    """Synthetic `train` (12 images), `val` and `test` (4 each)."""
    from roaddet.data.synthetic.demo import write_demo_data

    folder = tmp_path_factory.mktemp("scenes") / "synthetic"
    write_demo_data(folder, train_scenes=12, seed=0)
    return folder


@pytest.fixture(scope="session")
def tiny(scenes):
    """The arguments of a run of three steps an epoch. Later arguments override them."""
    return [*TINY_RUN, f"data.train={scenes / 'train'}", f"data.val={scenes / 'val'}"]


@pytest.fixture(scope="session")
def tiny_run(tiny, tmp_path_factory):
    """A finished run of four epochs. Do not write to it."""
    import roaddet

    return roaddet.train(*tiny, "trainer.epochs=4", out=tmp_path_factory.mktemp("run"))


@pytest.fixture(scope="session")
def browser():
    from playwright.sync_api import Error, sync_playwright

    with sync_playwright() as playwright:
        try:
            chromium = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        except Error:
            pytest.skip("needs Chromium: `apt install chromium`, or `playwright install chromium`")
        yield chromium
        chromium.close()


@pytest.fixture
def open_page(browser):
    """Opens a file offline. The test fails if a script throws; `page.requests` lists what it asked for."""
    errors, context = [], browser.new_context(offline=True)

    def opened(path, width=1280):
        page = context.new_page()
        page.requests = []
        page.set_viewport_size({"width": width, "height": 800})
        page.on("pageerror", lambda error: errors.append(error))
        page.on("request", lambda r: r.url.startswith(("data:", page_url)) or page.requests.append(r.url))
        page.goto(page_url := path.absolute().as_uri())
        return page

    yield opened
    context.close()
    assert errors == []
