"""Decision trees that scikit-learn has fitted, kept as tensors so that no file needs a pickle."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from roaddet.core.metadata import TreeLearner


class ResizableBuffers(nn.Module):
    """A module whose buffers take their shapes from the state that is loaded."""

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *arguments: Any) -> None:
        for name, own in self._buffers.items():
            if own is not None and prefix + name in state:
                self._buffers[name] = own.new_empty(state[prefix + name].shape)
        super()._load_from_state_dict(state, prefix, *arguments)


class Trees(ResizableBuffers):
    """Decision trees, with all nodes in one list. A leaf leads to itself, so all paths are equally long."""

    roots: Tensor
    branches: Tensor
    columns: Tensor
    thresholds: Tensor
    values: Tensor
    depth: Tensor

    def __init__(self) -> None:
        super().__init__()
        for name in ("roots", "branches", "columns", "depth"):
            self.register_buffer(name, torch.zeros(0, dtype=torch.int64))
        self.register_buffer("thresholds", torch.zeros(0))
        self.register_buffer("values", torch.zeros(0))

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *arguments: Any) -> None:
        """Round the thresholds down to float32, which splits float32 features alike. MPS has no float64."""
        if (exact := state.get(f"{prefix}thresholds")) is not None:
            near = exact.float()
            below = near.nextafter(torch.full_like(near, -torch.inf))
            state[f"{prefix}thresholds"] = torch.where(near > exact, below, near)
        super()._load_from_state_dict(state, prefix, *arguments)

    def forward(self, features: Tensor) -> Tensor:
        """Return (N, outputs) for (N, features): the sum of the leaves that each row reaches."""
        nodes = self.roots.expand(len(features), -1)
        for _ in range(int(self.depth)):
            goes_right = features.gather(1, self.columns[nodes]) > self.thresholds[nodes]
            nodes = self.branches[nodes, goes_right.long()]
        return self.values[nodes].sum(dim=1)

    def load_estimator(self, estimator: Any) -> None:
        """Copy a fitted estimator's trees. Their sums are logits for boosting, and else probabilities."""
        count = len(estimator.classes_)
        if hasattr(estimator, "learning_rate"):
            trees = [each.tree_ for each in estimator.estimators_.ravel()]
            # Each tree gives one class's logit. With two classes, only the second has trees.
            outputs = np.eye(count)[-estimator.estimators_.shape[1] :]
            values = [
                estimator.learning_rate * t.value[:, 0] * outputs[n % len(outputs)]
                for n, t in enumerate(trees)
            ]
        else:
            trees = [each.tree_ for each in estimator.estimators_]
            values = [
                tree.value[:, 0] @ np.eye(count)[each.classes_.astype(int)] / len(trees)
                for tree, each in zip(trees, estimator.estimators_, strict=True)
            ]
        all_columns = [np.arange(estimator.n_features_in_)] * len(trees)
        self._load_trees(trees, values, getattr(estimator, "estimators_features_", all_columns))

    def _load_trees(
        self, trees: Sequence[Any], values: Sequence[np.ndarray], columns: Sequence[np.ndarray]
    ) -> None:
        roots = np.cumsum([0, *(tree.node_count for tree in trees[:-1])])
        branches = []
        for root, tree in zip(roots, trees, strict=True):
            both = np.column_stack([tree.children_left, tree.children_right])
            branches.append(root + np.where(both < 0, np.arange(tree.node_count)[:, None], both))
        arrays = {
            "roots": roots,
            "branches": np.concatenate(branches),
            "columns": np.concatenate(
                [own[t.feature.clip(min=0)] for own, t in zip(columns, trees, strict=True)]
            ),
            "thresholds": np.concatenate([tree.threshold for tree in trees]),
            "values": np.concatenate(values),
            "depth": np.array(max(tree.max_depth for tree in trees)),
        }
        self.load_state_dict({name: torch.from_numpy(array) for name, array in arrays.items()})


def new_estimator(learner: TreeLearner, trees: int, seed: int, threads: int) -> Any:
    from sklearn.ensemble import BaggingClassifier, GradientBoostingClassifier, RandomForestClassifier

    if learner == "boosting":
        return GradientBoostingClassifier(
            n_estimators=trees, max_features="sqrt", init="zero", random_state=seed
        )
    if learner == "bagging":
        # Each tree searches all the features that it has, and there are thousands.
        return BaggingClassifier(n_estimators=trees, max_features=0.02, n_jobs=threads, random_state=seed)
    return RandomForestClassifier(trees, n_jobs=threads, random_state=seed)
