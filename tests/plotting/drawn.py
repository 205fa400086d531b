"""Reads back what is on some axes."""

import numpy as np


def artists(ax, gid):
    return [own for own in ax.get_children() if own.get_gid() == gid]


def title(ax):
    return ax.get_title("left")


def texts(labels):
    return [own.get_text() for own in labels]


def band(collection, x):
    """The least and greatest heights of a filled band at each x."""
    corners = collection.get_paths()[0].vertices
    heights = [corners[corners[:, 0] == own, 1] for own in x]
    return np.array([[own.min(), own.max()] for own in heights])


def bars(ax):
    """The places of the density's bars, and their shares of the whole."""
    ends = np.array(artists(ax, "density")[0].get_segments())[:, 1]
    return ends[:, 0], ends[:, 1] / ends[:, 1].sum()
