"""Runs a NumPy function on stand-ins for its arguments, and writes down the graph that it makes.

    draft, naming, tape  <-  context  <-  number  <-  tracer  <-  the modules of NumPy's functions

Those last register what they implement when they are imported, which happens here.
"""

from . import (
    creation,
    einsum,
    elementwise,
    grids,
    indexing,
    joining,
    products,
    reductions,
    shaping,
    statistics,
    ufuncs,
)

__all__ = [
    "creation",
    "einsum",
    "elementwise",
    "grids",
    "indexing",
    "joining",
    "products",
    "reductions",
    "shaping",
    "statistics",
    "ufuncs",
]
