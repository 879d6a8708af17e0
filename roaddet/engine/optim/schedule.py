"""The learning rate over a run whose length may be a number of steps or a time."""

import math
from dataclasses import dataclass

import numpy as np

from roaddet.config.trainer import OptimSettings

# A short run cannot spare three epochs.
_LONGEST_WARMUP_SHARE = 0.05
_NOISE_LIMIT = 0.67


@dataclass(frozen=True)
class Schedule:
    """Linear warm-up into a cosine, with a random factor for each epoch in the middle of the run."""

    peak_lr: float
    settings: OptimSettings
    steps_per_epoch: int
    seed: int

    def lr(self, step: int, progress: float) -> float:
        """Return the rate after `step` updates, which are the share `progress` of the run."""
        settings = self.settings
        final_lr, warmup_lr = min(settings.final_lr, self.peak_lr), min(settings.warmup_lr, self.peak_lr)
        angle = math.pi * min(1, progress / (1 - settings.cooldown))
        lr = final_lr + (self.peak_lr - final_lr) * (1 + math.cos(angle)) / 2
        if settings.noise and settings.noise[0] <= progress < settings.noise[1]:
            lr *= 1 + self._noise(step // self.steps_per_epoch)
        if settings.warmup_epochs:
            warmed = max(
                step / (settings.warmup_epochs * self.steps_per_epoch), progress / _LONGEST_WARMUP_SHARE
            )
            lr = warmup_lr + (lr - warmup_lr) * min(1, warmed)
        return lr

    def _noise(self, epoch: int) -> float:
        """Draw from a standard normal truncated at the limit, as timm does and so the paper."""
        rng = np.random.default_rng([self.seed, epoch])
        while abs(noise := rng.standard_normal()) >= _NOISE_LIMIT:
            pass
        return noise
