"""Arrays that know their names, so that state follows names when the settings change."""

from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from consensor_models.arrays import UNKNOWN

Names = tuple[str, ...]


class Column(msgspec.Struct, frozen=True, omit_defaults=True):
    """What the trailing axes and the entries of an array mean."""

    dtype: str
    axes: tuple[Names, ...] = ()
    """A name for each position on each axis."""
    values: tuple[Names, ...] = ()
    """If entries are indices: the names they point to, for each position of the one axis."""
    fill: float = 0
    """The entry of a position that is new."""

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.axes))

    def blank(self, *leading: int) -> NDArray[Any]:
        return np.full(leading + self.shape, self.fill, self.dtype)

    def adopt(self, array: NDArray[Any], old: "Column") -> NDArray[Any]:
        """Rearrange an array that was laid out as `old`, name by name.

        >>> old, new = Column("f8", (("a", "b"),)), Column("f8", (("c", "b", "a"),))
        >>> new.adopt(np.array([1.0, 2.0]), old)
        array([0., 2., 1.])
        """
        if (old.axes, old.values) == (self.axes, self.values):
            return array.astype(self.dtype)
        adopted = self.blank(*array.shape[: array.ndim - len(old.axes)])
        moves = [_moves(before, after) for before, after in zip(old.axes, self.axes, strict=True)]
        sources = [np.flatnonzero(move >= 0) for move in moves]
        targets = [move[source] for move, source in zip(moves, sources, strict=True)]
        leading = (slice(None),) * (array.ndim - len(old.axes))
        adopted[leading + np.ix_(*targets)] = array[leading + np.ix_(*sources)]
        if self.values:
            for source, target in zip(sources[0], targets[0], strict=True):
                entries = adopted[..., target]
                named = entries >= 0
                entries[named] = _moves(old.values[source], self.values[target])[entries[named]]
        return adopted


def _moves(before: Sequence[str], after: Sequence[str]) -> NDArray[np.intp]:
    """Where each of the names `before` stands `after`."""
    places = {name: place for place, name in enumerate(after)}
    return np.array([places.get(name, UNKNOWN) for name in before], dtype=np.intp)
