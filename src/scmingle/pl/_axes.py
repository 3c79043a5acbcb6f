"""Axes, colours and label formatting that all plots share."""

from collections.abc import Iterable
from io import BytesIO
from typing import Any

import matplotlib as mpl
import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes

INCHES_PER_CHARACTER = 0.07
_MAX_LABEL_LENGTH = 70
_TRUNCATED_SUFFIX_LENGTH = 20
_MAX_QUALITATIVE_COLORS = 60
# Steps of the golden section keep consecutive colours far apart in a continuous colour map.
_COLORMAP_STEP = 0.382


def get_or_create_axes(ax: Axes | None, figsize: tuple[float, float]) -> Axes:
    return plt.subplots(figsize=figsize, layout="constrained")[1] if ax is None else ax


def make_palette(n_colors: int) -> list[str]:
    """Return ``n_colors`` distinguishable colours as hexadecimal strings."""
    if n_colors > _MAX_QUALITATIVE_COLORS:
        colors = mpl.colormaps["turbo"](np.arange(n_colors) * _COLORMAP_STEP % 1)
    else:
        # These colour maps list the shades of each hue consecutively. Reorder them so that the hue changes first.
        primary_colors = mpl.colormaps["tab20"](np.r_[0:20:2, 1:20:2])
        extra_colors = [mpl.colormaps[name](np.arange(20).reshape(5, 4).T.ravel()) for name in ("tab20b", "tab20c")]
        colors = np.vstack([primary_colors, *extra_colors])[:n_colors]
    return [mpl.colors.to_hex(color) for color in colors]


def get_category_colors(adata: Any, key: str, categories: Iterable[str]) -> list[str]:
    """Return each category's colour from ``uns[f"{key}_colors"]``, as in scanpy, or else from the default palette."""
    names = [str(category) for category in categories]
    stored_colors = {}
    if key in adata.obs and adata.obs[key].dtype == "category":
        stored_names = map(str, adata.obs[key].cat.categories)
        stored_colors = dict(zip(stored_names, adata.uns.get(f"{key}_colors", []), strict=False))
    return [stored_colors.get(name, color) for name, color in zip(names, make_palette(len(names)), strict=True)]


def sanitize_label(label: object) -> str:
    """Truncate a long label, and escape ``$`` so that matplotlib does not parse the label as mathtext."""
    text = str(label)
    if len(text) > _MAX_LABEL_LENGTH:
        text = f"{text[: _MAX_LABEL_LENGTH - _TRUNCATED_SUFFIX_LENGTH - 1]}…{text[-_TRUNCATED_SUFFIX_LENGTH:]}"
    return text.replace("$", r"\$")


def sanitize_labels(labels: Iterable[object]) -> list[str]:
    return [sanitize_label(label) for label in labels]


def estimate_label_width(labels: Iterable[object]) -> float:
    """Return the approximate width of the longest label, in inches."""
    return INCHES_PER_CHARACTER * max(map(len, sanitize_labels(labels)), default=0)


def render_png(ax: Axes) -> bytes:
    """Encode the figure of ``ax`` as PNG, and close it."""
    figure = ax.get_figure(root=True)
    assert figure is not None
    buffer = BytesIO()
    figure.savefig(buffer, dpi=150, bbox_inches="tight")
    plt.close(figure)
    return buffer.getvalue()
