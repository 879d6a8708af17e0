import pytest

from tests.cluster.rehearsal import check_submission, rehearse
from tests.helpers import write, write_image


@pytest.mark.slow
def test_from_a_download_through_a_preemption_to_a_submission(real_data, tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    boxes = rehearse(tmp_path / "rehearsal", {"China_MotorBike": real_data / "china"}, images=9)
    assert 1 <= boxes <= 2 * 5


@pytest.mark.parametrize(
    "text",
    [
        "a.jpg,\n",
        "b.jpg,1 0 0 9 9\n",
        "a.jpg,1 0 0 9 9\n" * 2,
        "a.jpg,5 0 0 9 9\n",
        "a.jpg,1 0 0 9 81\n",
        "a.jpg,1 9 0 9 9\n",
        "a.jpg,1 0 0 9\n",
        "a.jpg,1 0 0 9.5 9\n",
        f"a.jpg,{'1 0 0 9 9 ' * 6}\n",
    ],
)
def test_the_rehearsal_refuses_an_invalid_submission(tmp_path, text):
    images = [write_image(tmp_path / "a.jpg")]
    assert check_submission(write(tmp_path / "good.csv", "a.jpg,4 0 0 100 80 1 5 5 9 9\n"), images) == 2
    with pytest.raises((AssertionError, ValueError)):
        check_submission(write(tmp_path / "bad.csv", text), images)
