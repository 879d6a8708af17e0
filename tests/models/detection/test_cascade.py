import numpy as np
import torch

from roaddet.models.detection import cascade


def test_a_windows_features_are_the_histograms_of_its_nine_parts():
    codes = cascade.pattern_codes(np.random.default_rng(0).integers(256, size=(64, 128, 3), dtype=np.uint8))
    integral, every = cascade.integral_histogram(codes), torch.arange(cascade.FEATURE_COUNT)
    actual = cascade.window_features(integral, torch.tensor([[5, 2, 14, 8]]), every)[0]
    parts = [codes[:, top : top + 8, left : left + 12] for top in (8, 16, 24) for left in (20, 32, 44)]
    expected = np.concatenate([np.bincount(part.ravel(), minlength=118) / 96 for part in parts])
    np.testing.assert_allclose(actual, expected, atol=1e-6)
