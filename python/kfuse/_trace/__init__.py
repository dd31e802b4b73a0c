"""Runs a NumPy function on stand-ins for its arguments, and writes down the graph that it makes.

    advice, liveness, naming, recording, tape, unwatched  <-  context  <-  refusals
        <-  number  <-  constants, methods  <-  tracer  <-  aliases, assignment, sharing
        <-  NumPy's functions, and promotion  <-  made

The modules of functions register what they implement when they are imported, which happens here.
"""

from . import (
    covariance,
    creation,
    distributions,
    elementwise,
    found,
    grids,
    indexing,
    joining,
    masked_elementwise,
    masked_reductions,
    masked_subscripts,
    products,
    reductions,
    scatters,
    shaping,
    softmax,
    sorting,
    statistics,
    ufuncs,
)

__all__ = [
    "covariance",
    "creation",
    "distributions",
    "elementwise",
    "found",
    "grids",
    "indexing",
    "joining",
    "masked_elementwise",
    "masked_reductions",
    "masked_subscripts",
    "products",
    "reductions",
    "scatters",
    "shaping",
    "softmax",
    "sorting",
    "statistics",
    "ufuncs",
]
