"""Rolls the trips of Python's loops up into loops of the graph, so that they share their kernels.

    watch  <-  forms  <-  templates  <-  search  <-  repeats  <-  rewrite

The function has run every trip, so nothing here depends on what its Python code does. `watch` tells
where trips begin. `search` makes a template of a few, and compares it with every recorded call of
the others. `repeats` finds more trips in what is left. What differs stays as it was traced, and the
results keep their bits either way.
"""

from .rewrite import roll
from .watch import Loops, TooLarge

__all__ = ["Loops", "TooLarge", "roll"]
