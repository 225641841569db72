"""The report's charts, as SVG path data. Everything is binned, so a page's size does not grow with the recording."""

from typing import Any

import numpy as np
import polars as pl

from trackline.analysis.measure.tables import Measurements
from trackline.indexing import groups, runs
from trackline.io.page import clock
from trackline.tables import Source
from trackline.types import Bools, Floats, Ints

WIDTH, HEIGHT = 1000, 100
"""Every chart's own coordinates; the page stretches them."""

_TIME_BINS = 250
_SPEED_BINS = 36
_COUNT_BINS = 40


def path_data(x: Floats, y: Floats) -> str:
    """A line through the points."""
    return "M" + " ".join(f"{a:.1f},{b:.1f}" for a, b in zip(x.tolist(), y.tolist())) if len(x) else ""


def ticks(low: float, high: float, steps: tuple[float, ...] = (1, 2, 5, 10), base: float = 10) -> list[float]:
    """Up to seven round values from `low` to `high`."""
    rough = (high - low) / 6
    unit = base ** np.floor(np.log(rough) / np.log(base))
    step = next(unit * step for step in steps if unit * step >= rough * 0.999)
    return [float(n * step) for n in range(int(np.ceil(low / step)), int(high / step + 1e-9) + 1)]


class Charts:
    """Charts that share one time axis and one speed axis."""

    def __init__(self, measured: Measurements) -> None:
        self._measured, self._paths = measured, measured.paths
        table = self._paths.table
        self._when = table.time if measured.timed else table.frame.astype(np.float64)
        pause = self._paths.interval / measured.tick
        self._start, self._span = float(self._when.min()), float(np.ptp(self._when)) + pause
        self._bins = int(np.clip(round(self._span / pause) // 2, 1, _TIME_BINS))
        self._bin = ((self._when - self._start) / self._span * self._bins).astype(np.int64).clip(0, self._bins - 1)
        self._known = self._paths.observed & np.isfinite(measured.speed)
        self._speeds = measured.speed[self._known]
        self._top = (1.1 * float(np.percentile(self._speeds, 99)) if len(self._speeds) else 0.0) or 1.0

    def time_axis(self) -> list[tuple[float, str]]:
        """Each tick's place in percent, and its label."""
        low, high, timed = self._start, self._start + self._span, self._measured.timed
        values = ticks(low, high, (1, 2, 5, 10, 15, 30, 60), 60) if timed and self._span > 6 else ticks(low, high)
        decimals = 0 if self._span > 3 else 1 if self._span > 0.3 else 2
        return [
            (100 * (value - low) / self._span, clock(value, decimals) if timed else f"{value:,.10g}")
            for value in values
        ]

    def speed_axis(self) -> list[tuple[float, str]]:
        """Each tick's place in percent, and its label."""
        return [(100 * value / self._top, f"{value:,.6g}") for value in ticks(0, self._top)]

    def speed_over_time(self) -> dict[str, str]:
        """The median over all tracks, and the band that holds the middle 80%."""
        speed = pl.col("speed")
        binned = pl.DataFrame({"bin": self._bin[self._known], "speed": self._speeds}).group_by("bin")
        levels = binned.agg(low=speed.quantile(0.1), middle=speed.median(), high=speed.quantile(0.9)).sort("bin")
        bins, low, middle, high = (column.to_numpy() for column in levels)
        line = band = ""
        for part in _stretches(bins):
            x = self._x(bins[part])
            line += path_data(x, self._y(middle[part]))
            band += path_data(np.append(x, x[::-1]), np.append(self._y(high[part]), self._y(low[part])[::-1])) + "Z"
        return {"line": line, "band": band}

    def speed_histogram(self) -> str:
        """Bars of how often each speed occurs."""
        counts, _ = np.histogram(self._speeds, _SPEED_BINS, (0, self._top))
        return _columns(counts / max(1, counts.max()), 1 / _SPEED_BINS)

    def counts_over_time(self, series: list[Floats]) -> tuple[list[str], dict[str, float]]:
        """Bars for each series of times, all to one scale; and the length of a bar's time and the highest count."""
        rough = 6 * self._span / _COUNT_BINS
        marks = (
            ticks(0, rough, (1, 2, 5, 10, 15, 30, 60), 60) if self._measured.timed and rough > 6 else ticks(0, rough)
        )
        counts = [np.bincount(((times - self._start) / marks[1]).astype(np.int64)) for times in series]
        most = max(1, *(int(each.max(initial=0)) for each in counts))
        return [_columns(each / most, marks[1] / self._span) for each in counts], {"length": marks[1], "most": most}

    def timeline(self, track: int) -> dict[str, Any]:
        """One track's life, its speed, and the stretches in which it was unseen."""
        paths = self._paths
        rows = slice(paths.first[track], paths.last[track] + 1)
        bins, known = self._bin[rows], self._known[rows]
        counts = np.bincount(bins[known], minlength=self._bins)
        mean = np.bincount(bins[known], self._measured.speed[rows][known], self._bins) / np.maximum(counts, 1)
        place = np.arange(self._bins)
        alive = (place >= bins[0]) & (place <= bins[-1])
        unseen = np.zeros(self._bins, np.bool_)
        unseen[bins[paths.table.source[rows] != Source.DETECTED]] = True
        for row in np.flatnonzero(paths.skipped[rows]).tolist():
            unseen[bins[row - 1] : bins[row] + 1] = True
        x, y = self._x(place[alive]), self._y(mean[alive])
        speed = path_data(np.r_[x[0], x, x[-1]], np.r_[HEIGHT, y, HEIGHT]) + "Z"
        return {"life": self._bars(alive), "speed": speed, "unseen": self._bars(unseen)}

    def _bars(self, flags: Bools) -> str:
        first, last = runs(flags, np.ones_like(flags))
        edges = zip(first * WIDTH / self._bins, (last + 1) * WIDTH / self._bins)
        return "".join(f"M{left:.1f},0H{right:.1f}V{HEIGHT}H{left:.1f}Z" for left, right in edges)

    def _x(self, bins: Ints) -> Floats:
        """Two places a bin, so that a lone bin has width."""
        return np.asarray((bins[:, None] + (0.15, 0.85)).ravel() * WIDTH / self._bins)

    def _y(self, speeds: Floats) -> Floats:
        return np.repeat(HEIGHT * (1 - np.minimum(speeds / self._top, 1)), 2)


def _columns(heights: Floats, width: float) -> str:
    """Bars side by side. Their heights and width are shares of the chart's."""
    bars = enumerate((HEIGHT * heights).tolist())
    return "".join(f"M{i * width * WIDTH:.1f},{HEIGHT}v{-h:.1f}h{0.85 * width * WIDTH:.1f}v{h:.1f}Z" for i, h in bars)


def _stretches(bins: Ints) -> list[slice]:
    first, last = groups(np.diff(bins, prepend=0) == 1)
    return [slice(a, b + 1) for a, b in zip(first, last)]
