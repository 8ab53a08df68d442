"""Array types, and the two negative indices that stand for no name."""

from typing import Any, Final

import numpy as np
from numpy.typing import NDArray

Bools = NDArray[np.bool_]
Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Keys = NDArray[np.uint64]

NONE: Final = -1
"""No vote, no truth, no step; as a variant, `skip`."""

UNKNOWN: Final = -2
"""A name that today's settings do not have, met in stored state."""
