"""The four kinds of damage, as shapes on the ground in metres around the origin."""

from dataclasses import dataclass, field

import numpy as np


@dataclass(frozen=True)
class Damage:
    name: str
    cracks: list[np.ndarray] = field(default_factory=list)  # each an (N, 2) line
    holes: list[np.ndarray] = field(default_factory=list)  # each an (N, 2) outline

    def moved(self, offset: np.ndarray) -> "Damage":
        return Damage(self.name, [c + offset for c in self.cracks], [h + offset for h in self.holes])

    def scaled(self, factor: float, centre: np.ndarray) -> "Damage":
        grown = ([centre + factor * (line - centre) for line in lines] for lines in (self.cracks, self.holes))
        return Damage(self.name, *grown)

    @property
    def points(self) -> np.ndarray:
        return np.concatenate(self.cracks + self.holes)


def longitudinal_crack(rng: np.random.Generator) -> Damage:
    return Damage("D00", cracks=[_wander(rng, rng.uniform(1.2, 2.4), 0.035)[:, ::-1]])


def transverse_crack(rng: np.random.Generator) -> Damage:
    return Damage("D10", cracks=[_wander(rng, rng.uniform(1.1, 2.4), 0.06)])


def alligator_crack(rng: np.random.Generator) -> Damage:
    columns, rows = rng.integers(5, 8), rng.integers(4, 7)
    across, along = (np.arange(columns) - columns / 2) * 0.19, (np.arange(rows) - rows / 2) * 0.27
    mesh = np.stack(np.meshgrid(across, along), axis=-1) + rng.normal(0, 0.045, (rows, columns, 2))
    return Damage("D20", cracks=[*mesh, *mesh.swapaxes(0, 1)])


def pothole(rng: np.random.Generator) -> Damage:
    return Damage("D40", holes=[ring(14) * rng.uniform(0.75, 1.15, (14, 1)) * rng.uniform(0.24, 0.48, 2)])


KINDS = (longitudinal_crack, transverse_crack, alligator_crack, pothole)


def ring(count: int) -> np.ndarray:
    """Return `count` points on the unit circle."""
    angles = np.linspace(0, 2 * np.pi, count, endpoint=False)
    return np.column_stack([np.cos(angles), np.sin(angles)])


def _wander(rng: np.random.Generator, length: float, roughness: float) -> np.ndarray:
    """Return a jagged line along the first axis."""
    along = np.linspace(-length / 2, length / 2, 14)
    sideways = rng.normal(0, roughness, len(along)).cumsum() / 2 + rng.normal(0, roughness, len(along))
    return np.column_stack([along, sideways - sideways.mean()])
