"""The library's side of the query service: requests, their answers, and the client."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from reticent.serving.client import RemoteContext


def connect(url: str, token: str, *, dataset: str | None = None) -> "RemoteContext":
    """Open a dataset that `reticent serve` holds, as an analyst who may not see its rows.

    Args:
        url: The address of the service, such as "http://127.0.0.1:8400".
        token: The token that the curator gave you.
        dataset: The name of the dataset. The default is the one that the token is for.

    Returns:
        A context with the same `query`, `sql` and `batch` as a local one.
    """
    from reticent.serving.client import context_at

    return context_at(url, token, dataset)
