"""A digest of a table that stays in its engine."""

from reticent.engines.sql.backend import Backend, Digests
from reticent.engines.sql.frames import Frame


def digest(frame: Frame, backend: Backend) -> Digests:
    return backend.digest(frame)
