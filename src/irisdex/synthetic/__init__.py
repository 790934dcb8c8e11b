"""Seeded generators of iris codes and eye images, for tests, demos and benchmarks.

Nothing here comes from a real eye, except what `splice` and `recapture` are given.
"""

from irisdex.synthetic._codes import codes, recapture, splice

__all__ = ["codes", "recapture", "splice"]
