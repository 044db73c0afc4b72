"""The library's side of the query service: requests, their answers, and the client."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from reticent.serving.client import RemoteContext


def connect(url: str, token: str, *, dataset: str | None = None) -> "RemoteContext":
    """Ask queries of a dataset that `reticent serve` holds, within an analyst's allowance."""
    from reticent.serving.client import context_at

    return context_at(url, token, dataset)
