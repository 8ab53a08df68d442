"""Plots as inline SVG."""

import io
import re
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Final, Literal

import numpy as np
from numpy.typing import ArrayLike

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Okabe and Ito's colours, which colour-blind readers can tell apart.
_COLOURS: Final = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
_GREY: Final = "#4a5565"
_STYLE: Final[dict[Any, Any]] = {
    "svg.fonttype": "none",
    "svg.hashsalt": "consensor",  # The same plot gives the same bytes.
    "text.parse_math": False,
    "font.size": 9.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#c5ccd6",
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#eceff3",
    **dict.fromkeys(("axes.labelcolor", "xtick.color", "ytick.color"), _GREY),
}
_MARKS: Final[dict[str, dict[str, Any]]] = {
    "line": {"linewidth": 1.8},
    "dashed": {"linewidth": 1.2, "linestyle": "--"},
    "points": {"linestyle": "none", "marker": "D", "markersize": 5},
    "line and points": {"linewidth": 1.8, "marker": "o", "markersize": 4},
}


@dataclass(frozen=True)
class Series:
    name: str
    x: ArrayLike
    y: ArrayLike
    style: Literal["line", "dashed", "points", "line and points"] = "line"
    labels: Sequence[str] = ()
    """One to write beside each point."""
    band: tuple[ArrayLike, ArrayLike] | None = None
    """The lower and upper edge of a shaded range."""


@dataclass(frozen=True)
class Plot:
    kind: ClassVar[str] = "plot"
    x_label: str
    y_label: str
    series: Sequence[Series]
    log_x: bool = False
    log_y: bool = False
    percent_y: bool = False

    def svg(self) -> str:
        # Matplotlib takes a second to import, which a command with no report should not pay.
        from matplotlib import rc_context
        from matplotlib.figure import Figure

        with rc_context(_STYLE), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")  # The browser draws the text.
            figure = Figure(figsize=(8.6, 3.7), layout="constrained")
            self._draw(figure.subplots())
            document = io.StringIO()
            no_metadata = dict.fromkeys(("Creator", "Date", "Format", "Type"))
            figure.savefig(document, format="svg", metadata=no_metadata)
        text = document.getvalue()
        start, rest = text[text.index("<svg") :].split(">", 1)
        return re.sub(r' xmlns(:\w+)?="[^"]*"', "", start) + ">" + rest

    def _draw(self, axes: "Axes") -> None:
        lines = []
        for index, each in enumerate(self.series):
            colour, x, y = _COLOURS[index % len(_COLOURS)], np.asarray(each.x), np.asarray(each.y)
            lines += axes.plot(x, y, color=colour, zorder=3 - index / 100, **_MARKS[each.style])
            if each.band is not None:
                axes.fill_between(x, *each.band, color=colour, alpha=0.15, linewidth=0)
            for label, *point in zip(each.labels, x, y, strict=False):
                beside: dict[str, Any] = {"xytext": (6, 2), "textcoords": "offset points"}
                axes.annotate(label[:30], (point[0], point[1]), color=_GREY, size=8.5, **beside)
        axes.set(xlabel=self.x_label, ylabel=self.y_label)
        axes.set(xscale="log" if self.log_x else "linear", yscale="log" if self.log_y else "linear")
        axes.xaxis.set_major_formatter(lambda value, _: f"{value:,.10g}")
        scale, unit = (100, "%") if self.percent_y else (1, "")
        axes.yaxis.set_major_formatter(lambda value, _: f"{value * scale:,.10g}{unit}")
        axes.tick_params(which="minor", labelbottom=False, labelleft=False)
        names = [each.name[:50] for each in self.series]
        axes.legend(lines, names, loc="lower left", bbox_to_anchor=(0, 1), ncols=4, frameon=False)
