"""What training learns from."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class CloudPair:
    fixed: np.ndarray
    moving: np.ndarray


@dataclass(frozen=True)
class Example:
    """Two clouds with a label: `partners` is where each fixed point belongs, and `trust` how sure that is."""

    fixed: np.ndarray
    moving: np.ndarray
    partners: np.ndarray
    trust: np.ndarray

    @classmethod
    def certain(cls, fixed: np.ndarray, moving: np.ndarray, partners: np.ndarray) -> "Example":
        return cls(fixed, moving, partners, np.ones(len(fixed)))

    def keeping(self, fixed: np.ndarray, moving: np.ndarray) -> "Example":
        """The points that two masks or index arrays select."""
        return Example(self.fixed[fixed], self.moving[moving], self.partners[fixed], self.trust[fixed])
