"""Recording each use of noise in one run, and giving its output back in another.

The release path has no hook for this. Its noise functions are wrapped for the length of a
replay, and the wrappers act only in the thread that is replaying.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from threading import RLock
from typing import Any

import numpy as np

from reticent.core import contingency
from reticent.core.mechanisms import quantiles
from reticent.core.mechanisms.ranks import Search
from reticent.core.meter import Noise
from reticent.framework.measurements import noising, selection

_playing: ContextVar["Tape | None"] = ContextVar("tape", default=None)
_wrapping = RLock()


@dataclass(frozen=True)
class Use:
    kind: str
    source: Any
    """The noise that was added, or the scale of a selection."""
    values: np.ndarray
    output: np.ndarray
    search: Search | None = None
    """The penalties, where they are too many to list. `values` then has the tickets' range."""


@dataclass
class Tape:
    earlier: "Tape | None" = None
    first_output: np.ndarray | None = None
    """What the first use gives, in place of a draw."""
    uses: list[Use] = field(default_factory=list)

    def play(
        self,
        kind: str,
        source: Any,
        values: np.ndarray,
        draw: Callable[[], np.ndarray],
        search: Search | None = None,
    ) -> np.ndarray:
        held = self.earlier.uses[len(self.uses) :][:1] if self.earlier else []
        if held and (held[0].kind, held[0].values.shape) == (kind, values.shape):
            output = held[0].output
        elif self.first_output is not None and not self.uses:
            output = self.first_output
        else:
            # One use may be built on another, and only the outer one is recorded.
            token = _playing.set(None)
            try:
                output = draw()
            finally:
                _playing.reset(token)
        self.uses.append(Use(kind, source, values.copy(), output.copy(), search))
        return output.copy()


@contextmanager
def recording(tape: Tape) -> Iterator[None]:
    # This loads asyncio, which every other user of the library would wait for.
    from unittest.mock import patch

    with _wrapping, ExitStack() as stack:
        for owner in (Noise, noising.Noiser):
            stack.enter_context(patch.object(owner, "add_to", _adding(owner.add_to)))
        for module in (contingency, quantiles, selection):
            for name in ("permute_and_flip", "exponential_mechanism"):
                stack.enter_context(
                    patch.object(module, name, _selecting(name, getattr(module, name)))
                )
        searching = _searching(vars(quantiles)["unimodal_exponential"])
        stack.enter_context(patch.object(quantiles, "unimodal_exponential", searching))
        stack.callback(_playing.reset, _playing.set(tape))
        yield


def _adding(add_to: Callable[..., np.ndarray]) -> Callable[..., np.ndarray]:
    def wrapped(noise: Any, values: Any) -> np.ndarray:
        if (tape := _playing.get()) is None:
            return add_to(noise, values)
        return tape.play(
            str(noise.family), noise, np.asarray(values), lambda: add_to(noise, values)
        )

    return wrapped


def _selecting(name: str, select: Callable[..., np.ndarray]) -> Callable[..., np.ndarray]:
    def wrapped(penalties: np.ndarray, scale: Any) -> np.ndarray:
        if (tape := _playing.get()) is None:
            return select(penalties, scale)
        return tape.play(name, scale, penalties, lambda: select(penalties, scale))

    return wrapped


def _searching(select: Callable[..., np.ndarray]) -> Callable[..., np.ndarray]:
    def wrapped(search: Search, scale: Any) -> np.ndarray:
        if (tape := _playing.get()) is None:
            return select(search, scale)
        kind = "exponential_mechanism"
        return tape.play(kind, scale, search.span, lambda: select(search, scale), search)

    return wrapped
