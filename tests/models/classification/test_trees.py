import numpy as np
import pytest
import torch

from roaddet.models.classification.trees import Trees, new_estimator


def test_float64_thresholds_are_rounded_down():
    trees = Trees()
    exact = torch.tensor([1 - 2**-30, 1, 1 + 2**-30], dtype=torch.float64)
    trees.load_state_dict(trees.state_dict() | {"thresholds": exact, "depth": torch.tensor(0)})
    assert (trees.thresholds.dtype, trees.thresholds.tolist()) == (torch.float32, [1 - 2**-24, 1, 1])


@pytest.mark.parametrize("count", [2, 4])
@pytest.mark.parametrize("learner", ["forest", "bagging", "boosting"])
def test_trees_as_tensors_give_scikit_learns_probabilities(learner, count):
    features = np.random.default_rng(0).normal(size=(120, 200)).astype(np.float32)
    estimator = new_estimator(learner, 7, 0, 1).fit(features[:80], features[:80, :count].argmax(axis=1))
    fitted, loaded = Trees(), Trees()
    fitted.load_estimator(estimator)
    loaded.load_state_dict(fitted.state_dict())
    sums = loaded(torch.from_numpy(features))
    np.testing.assert_allclose(
        sums.softmax(dim=1) if learner == "boosting" else sums, estimator.predict_proba(features), atol=1e-6
    )
