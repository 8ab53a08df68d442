"""How a variant is run, and what a call costs."""

from consensor.settings.base import Cost, Section


class VariantSettings(Section):
    cost: Cost = 0.0
    """The price of one call, in the unit of `error_cost` and `budget`."""
    python: str | None = None
    """A callable, as "module:function", for `consensor classifier` to run."""
    batch: bool = False
    """The callable takes a list of `data` and returns a list."""

    @property
    def runnable(self) -> bool:
        """Whether `consensor classifier` can run it."""
        return self.python is not None
