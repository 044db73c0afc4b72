"""Tables and queries in words, from public facts alone."""

from reticent.base.errors import quoted
from reticent.frontends.frame import Frame
from reticent.frontends.session.columns import column_type
from reticent.frontends.session.keyset import KeySet
from reticent.frontends.session.queries import Keys, key_columns
from reticent.frontends.session.tables import Tables, grouping_column, id_space


def describe_tables(tables: Tables) -> list[str]:
    return [
        line
        for kind, frames in (("Private", tables.private), ("Public", tables.public))
        for name, frame in frames.items()
        for line in (f'{kind} table "{name}":', *describe_columns(frame))
    ]


def describe_columns(frame: Frame) -> list[str]:
    roles = {
        frame.identifier: f'ID column, in the space "{id_space(frame)}"',
        grouping_column(frame): "grouping column",
    }
    width = max(map(len, frame.schema), default=0)
    return [
        f"  {name:{width}}  {column_type(dtype).name:9}  {roles.get(name, '')}".rstrip()
        for name, dtype in frame.schema.items()
    ]


def describe_keys(keys: Keys) -> list[str]:
    columns = key_columns(keys)
    size = f", with {keys.size():,} keys" if isinstance(keys, KeySet) else ""
    return [f"Grouped by {quoted(columns)}{size}."] if columns else []
