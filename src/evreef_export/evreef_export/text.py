"""Events in text and CSV files."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evreef_data.camera import MAX_SIDE_PX
from evreef_data.errors import InputError
from evreef_data.events import Events
from evreef_data.text import TextTable
from evreef_export.source import US_PER_UNIT, Options, Source

USUAL_ORDERS = ("txyp", "xytp", "xypt")
NAMES = {
    "t": r"t|ts|time ?(stamps?)?",
    "x": r"x|col(umn)?",
    "y": r"y|row",
    "p": r"p|pol(arity)?|on",
}
UNITS = {
    "s": r"s|secs?|seconds?",
    "ms": r"ms|milliseconds?",
    "us": r"[uµμ]s|usecs?|microseconds?",
    "ns": r"ns|nsecs?|nanoseconds?",
}


def open_text(path: Path, options: Options) -> Source:
    table = TextTable.open(path, min_width=3)
    if table.width < 4:
        raise InputError(f"{path}: holds no camera events: expected rows of t, x, y and p")
    head = next(table.blocks())
    if options.columns:
        names = re.findall(r"[^, ]", options.columns.lower())
        if len(names) > table.width or any(names.count(name) != 1 for name in "txyp"):
            raise InputError(
                f"{path}: --columns must place t, x, y and p among {table.width} columns"
            )
        at = {name: names.index(name) for name in "txyp"}
    else:
        at = _named_columns(table.names) or _evident_columns(path, head)
    has_point = "." in table.first_row[at["t"]] or bool((head[:, at["t"]] % 1 > 0).any())
    unit = options.time_unit or _named_unit(table.names[at["t"]] if table.names else "")
    if unit is None and not has_point:
        raise InputError(f"{path}: times are whole numbers of no stated unit; give --time-unit")
    us_per_unit = US_PER_UNIT[unit or "s"]

    def read(_: object) -> Iterator[Events]:
        for rows in table.blocks():
            x, y, t, p = (rows[:, at[name]] for name in "xytp")
            if not _is_polarity(p):
                wrong = p[~np.isin(p, (-1, 0, 1))][0]
                raise InputError(f"{path}: a polarity is {wrong:g}; expected 0, 1 or -1")
            with np.errstate(over="ignore"):  # `Events` refuses what is not finite.
                t_us = t * us_per_unit
            yield Events(x, y, t_us, p)

    # E2VID's files begin with the sensor's width and height.
    size = re.fullmatch(r"(\d+)[ \t,;]+(\d+)[,;]*", table.titles[0]) if table.titles else None
    return Source("text", read, (int(size[1]), int(size[2])) if size else None)


def _named_columns(names: tuple[str, ...]) -> dict[str, int] | None:
    at = {
        key: [i for i, name in enumerate(names) if re.fullmatch(rf"({pattern})([_ /].*)?", name)]
        for key, pattern in NAMES.items()
    }
    return {key: i[0] for key, i in at.items()} if all(len(i) == 1 for i in at.values()) else None


def _named_unit(name: str) -> str | None:
    return next((unit for unit, word in UNITS.items() if re.search(rf"[_ /]({word})$", name)), None)


def _evident_columns(path: Path, rows: NDArray[Any]) -> dict[str, int]:
    """The first usual order that the values allow, preferring one in which time rises."""
    orders = [{name: order.index(name) for name in "txyp"} for order in USUAL_ORDERS]
    possible = [at for at in orders if _is_polarity(rows[:, at["p"]])]
    if not possible:
        raise InputError(f"{path}: no usual column holds polarities of 0, 1 or -1; give --columns")

    def merit(at: dict[str, int]) -> tuple[bool, bool]:
        xy, steps = rows[:, [at["x"], at["y"]]], np.diff(rows[:, at["t"]])
        are_pixels = ((xy % 1 == 0) & (xy < MAX_SIDE_PX)).all()
        return bool(are_pixels), bool(np.sum(steps > 0) > 4 * np.sum(steps < 0))

    return max(possible, key=merit)


def _is_polarity(column: NDArray[Any]) -> bool:
    return bool(((np.abs(column) == 1) | (column == 0)).all())
