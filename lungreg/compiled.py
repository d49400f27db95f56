"""How kernels are compiled and cached."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numba
from numba.core import event

# Everything in fastmath except the promise of no infinities: an uncapped pair cost is one.
_FAST_MATH = {"nnan", "nsz", "arcp", "contract", "afn", "reassoc"}


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile on first use. numba caches beside the source or, if that is read-only, in the user's cache."""
    compiled = numba.njit(nogil=True, fastmath=_FAST_MATH, error_model="numpy", no_cfunc_wrapper=True)(function)
    try:
        compiled.enable_caching()
    except RuntimeError:  # nowhere to write: compile in every run
        return compiled
    return compiled


@contextmanager
def on_first_compilation(announce: Callable[[], None]) -> Iterator[None]:
    class Listener(event.Listener):
        announced = False

        def on_start(self, _: object) -> None:
            if not self.announced:
                self.announced = True
                announce()

        def on_end(self, _: object) -> None:
            pass

    with event.install_listener("numba:compile", Listener()):
        yield
