"""One look for every figure: colour-blind safe, readable, and users' text drawn as text."""

import io
import warnings
from collections.abc import Callable
from typing import Any

import matplotlib as mpl
from cycler import cycler
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullFormatter

# Okabe and Ito's palette.
BLUE, ORANGE, GREEN, RED = "#0072B2", "#E69F00", "#009E73", "#D55E00"
PURPLE, SKY, YELLOW, BLACK = "#CC79A7", "#56B4E9", "#F0E442", "#000000"
GREY = "#8C8C8C"
PALETTE = (BLUE, ORANGE, GREEN, RED, PURPLE, SKY, YELLOW, BLACK)
SEQUENTIAL, DIVERGING = "cividis", "RdBu_r"

_SETTINGS: dict[Any, Any] = {
    "axes.prop_cycle": cycler(color=PALETTE),
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlesize": 10,
    "font.size": 9.5,
    "image.cmap": SEQUENTIAL,
    "legend.frameon": False,
    "svg.hashsalt": "methylens",
    # A gene named `$x$` is not mathematics.
    "text.parse_math": False,
}


def create_figure(
    rows: int = 1, columns: int = 1, *, width: float = 6.0, height: float = 3.6, **options: Any
) -> tuple[Figure, Any]:
    """A figure and its axes, as `pyplot.subplots` gives them but with no global state."""
    figure = Figure(figsize=(width, height), layout="constrained")
    return figure, figure.subplots(rows, columns, **options)


def set_log_scale(axes: Axes, axis_name: str = "x") -> None:
    """Make an axis logarithmic, with plain numbers as labels."""
    axes.set(**{f"{axis_name}scale": "log"})
    axis: Axis = getattr(axes, f"{axis_name}axis")
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,g}"))
    axis.set_minor_formatter(NullFormatter())


def truncate_label(text: object, length: int = 40) -> str:
    """A label short enough to leave space for the plot."""
    text = str(text)
    return text if len(text) <= length else text[: length - 1] + "…"


def apply_style[**P](draw: Callable[P, Figure]) -> Callable[P, Figure]:
    def draw_in_style(*arguments: P.args, **keywords: P.kwargs) -> Figure:
        with mpl.rc_context(_SETTINGS):
            return draw(*arguments, **keywords)

    return draw_in_style


def render_svg(draw: Callable[[], Figure]) -> bytes:
    """Draw a figure as SVG. Artists with many points should set `rasterized=True`."""
    buffer = io.BytesIO()
    with mpl.rc_context(_SETTINGS), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        metadata = dict.fromkeys(("Creator", "Date", "Format", "Type"))
        draw().savefig(buffer, format="svg", dpi=150, metadata=metadata)
    return buffer.getvalue()
