"""A text plot of throughput against batch size."""

from collections.abc import Sequence
from math import log2

import plotext  # type: ignore[import-untyped]

from patchkit.tuning.crossing import Level
from patchkit.tuning.setting import Setting

_HEIGHT, _Y_TICKS = 21, 5


def plot(levels: Sequence[Level], threshold: Setting | None, width: int) -> str:
    """Return the plot, with ANSI colours. Both axes are logarithmic."""
    plotext.terminal.limit(False, False)
    figure = plotext.figure
    figure.clear()
    figure.theme("colorless")
    figure.plot_size(width, _HEIGHT)
    xs = [log2(level.batch) for level in levels]
    on = [log2(level.on.median) for level in levels]
    off = [log2(level.off.median) for level in levels]
    if isinstance(threshold, int):
        figure.line(log2(threshold), orientation="vertical")
    for ys, symbol, colour in ((off, "o", "cyan"), (on, "+", "magenta")):
        marker = plotext.marker(symbol, plotext.pixel(foreground=colour))
        figure.draw(figure.signal(xs, ys, marker=marker).lines())
    marked = [
        level.batch for level in levels if level.batch.bit_count() == 1 or level is levels[-1]
    ]
    figure.ruler("x").ticks([log2(batch) for batch in marked], [str(batch) for batch in marked])
    low, high = min(on + off), max(on + off)
    ticks = [low + (high - low) * step / (_Y_TICKS - 1) for step in range(_Y_TICKS)]
    figure.ruler("y").ticks(ticks, [f"{2**tick:,.0f}" for tick in ticks])
    rule = f"   | N = {threshold}" if isinstance(threshold, int) else ""
    figure.title(f"decode tok/s   + speculation on   o off{rule}")
    figure.label("batch size", axis="x")
    return str(figure.build().string()).rstrip("\n")
