"""Labels for points, kept clear of one another whatever size the figure is drawn at."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.text import Annotation, Text
from matplotlib.transforms import Bbox

from bambi_pzy.core.numerics.arrays import Floats
from bambi_pzy.labels import shorten

PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}


def label_points(ax: Axes, x: Floats, y: Floats, names: Sequence[Any] | pd.Index) -> None:
    """Label points, the first having first choice of a place."""
    leader = {"arrowstyle": "-", "linewidth": 0.6, "alpha": 0.6, "shrinkA": 0, "shrinkB": 3}
    notes = []
    for name, *point in zip(names, x, y, strict=True):
        note = ax.annotate(
            shorten(name),
            (point[0], point[1]),
            (0, 0),
            textcoords="offset points",
            ha="center",
            va="center",
            fontsize="small",
            zorder=5,
            **PLAIN,
            arrowprops=leader | {"color": ax.xaxis.label.get_color()},
        )
        note.set_in_layout(False)
        notes.append(note)
    ax.add_artist(_Placer(ax, notes))


class _Placer(Artist):
    """Draws nothing, but moves the labels just before they are drawn."""

    def __init__(self, ax: Axes, notes: list[Annotation]) -> None:
        super().__init__()
        self.ax, self.notes = ax, notes
        self.set_zorder(4)
        self.set_in_layout(False)

    def draw(self, renderer: Any) -> None:
        point = renderer.points_to_pixels(1.0)
        anchors = [self.ax.transData.transform(note.xy) for note in self.notes]
        taken = [Bbox([at - 4 * point, at + 4 * point]) for at in anchors]
        taken += [
            text.get_window_extent(renderer) for text in self.ax.texts if text not in self.notes
        ]
        shown = [
            line.get_xydata() for line in self.ax.lines if line.get_transform() is self.ax.transData
        ]
        crowd = self.ax.transData.transform(
            np.vstack([xy[:: len(xy) // 300 + 1] for xy in map(np.asarray, shown)])
        )
        for note, anchor in zip(self.notes, anchors, strict=True):
            note.set_visible(True)
            half = np.array(Text.get_window_extent(note, renderer).size) / 2 + 1.5 * point
            box = _free_box(anchor, half, point, self.ax.bbox, taken, crowd)
            note.set_visible(box is not None)
            if box is not None:
                note.xyann = tuple((box.p0 + half - anchor) / point)
                taken.append(box)


def _free_box(
    anchor: Floats, half: Floats, point: float, frame: Bbox, taken: list[Bbox], crowd: Floats
) -> Bbox | None:
    """Return the box inside the frame and clear of ``taken`` that is near and hides little."""
    angles = np.radians([0, 180, 90, 270, 45, 135, 315, 225, 20, 160, 340, 200, 70, 110, 290, 250])
    directions = np.column_stack([np.cos(angles), np.sin(angles)])
    best, least = None, np.inf
    for gap in (5, 12, 22, 34, 48, 64, 82):
        for direction in directions:
            middle = anchor + direction * gap * point + half * direction / np.abs(direction).max()
            box = Bbox([middle - half, middle + half])
            cost = gap + 15.0 * np.count_nonzero(
                (np.abs(crowd - middle) < half + 2 * point).all(axis=1)
            )
            inside = frame.contains(*box.p0) and frame.contains(*box.p1)
            if cost < least and inside and not box.count_overlaps(taken):
                best, least = box, cost
    return best
