"""`reticent init` and `reticent check`: the curator's look at a file."""

import os
import re
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

from reticent_cli.terminal import Format, FormatOption, say, show, working

Declared = Annotated[Path, Argument(help="The dataset's declaration.", metavar="DATASET.toml")]
Delta = Annotated[float | None, Option(help="Its delta, for private keys or less noise.")]

_COLUMNS_ADVICE = [
    "# Add bounds = [low, high] to numbers, keys = [...] to groups, and missing = [...] for codes.",
    "# Take them from what you know of the subject, never from the rows.",
]
_SETTING = re.compile(
    r"\b(?P<verb>[Ss]et) (?P<key>separator|decimal|thousands|encoding|header_row|sheet|date_format)"
    r'\b(?P<joint>=| to (?="))?'
)


class Composition(StrEnum):
    BASIC = "basic"
    GAUSSIAN = "gaussian"


def init(
    file: Annotated[str, Argument(help="A file, a folder, a glob or a postgresql:// URL.")],
    out: Annotated[Path, Option(help="The declaration to write.")],
    contributions: Annotated[int | None, Option(help="The most rows that one person has.")] = None,
    identifier: Annotated[str | None, Option(help="Or the column that identifies people.")] = None,
    epsilon: Annotated[float | None, Option(help="The total budget, for life.")] = None,
    delta: Delta = None,
    rho: Annotated[float | None, Option(help="The total as rho, in place of epsilon.")] = None,
    ledger: Annotated[str, Option(help="A file beside it, or a postgresql:// URL.")] = "ledger.db",
    separator: Annotated[str | None, Option(help="Between cells, where it is unclear.")] = None,
    decimal: Annotated[str | None, Option(help="The decimal mark, where it is unclear.")] = None,
    thousands: Annotated[str | None, Option(help="The thousands mark.")] = None,
    encoding: Annotated[str | None, Option(help="Such as windows-1252.")] = None,
    header_row: Annotated[
        int | None, Option(help="The row of the column names; 0 if there is none.")
    ] = None,
    sheet: Annotated[str | None, Option(help="The sheet of a workbook.")] = None,
    date_format: Annotated[str | None, Option(help="Such as %d/%m/%Y.")] = None,
    composition: Annotated[
        Composition, Option(help="gaussian goes further over many queries. It needs a delta.")
    ] = Composition.BASIC,
    reuse: Annotated[bool, Option("--reuse", help="Pay only for what is new.")] = False,
    table: Annotated[str | None, Option(help="The table or view of a database.")] = None,
    version: Annotated[int | None, Option(help="Of a Delta table; by default the newest.")] = None,
    public_codebook: Annotated[
        bool, Option("--public-codebook", help="Confirm that the file's value labels are public.")
    ] = False,
) -> None:
    """Write a declaration with a file's column names and types."""
    import reticent as dp
    from reticent import facade

    if out.exists():
        raise _exists(out)
    if contributions is None and identifier is None:
        raise facade.InvalidInputError(
            "Say who is protected.\nPass --contributions N, the most rows that one person has, "
            "or --identifier COLUMN."
        )
    dp.unit_of(contributions=contributions, identifier=identifier)
    gaussian = composition is Composition.GAUSSIAN
    total = dp.loss_of(epsilon, delta, rho, composition="gaussian" if gaussian else "basic")
    layout = facade.Layout(
        separator=separator,
        decimal=decimal,
        thousands=thousands,
        encoding=encoding,
        header_row=header_row,
        sheet=sheet,
        date_format=date_format,
        version=version,
    )
    is_database = facade.is_database(file)
    if table is not None and not is_database:
        raise facade.InvalidInputError("--table goes with a postgresql:// URL.\nLeave it out.")
    with working("Reading the file"):
        try:
            if is_database:
                reading = facade.columns_of_table(file, table)
            else:
                reading = facade.read_file(file, layout, sure_of_header=True, may_scan=True)
        except facade.DataError as error:
            raise facade.DataError(_naming_flags(str(error))) from None
    if identifier is not None and identifier not in reading.columns:
        raise facade.unknown_column(identifier, reading.columns)
    name, copies = dataset_name(out.stem), f"{out.stem}-rows" if is_database else None
    codebook = {
        column: {key: codes for key, codes in vars(each).items() if codes}
        for column, each in reading.codebook.items()
        if column != identifier  # Its labels would name the people.
    }
    text = declaration_text(
        {
            "version": 1,
            "name": name,
            "source": file if is_database else _named_from(out.parent, Path(file)),
            "table": table,
            "copy_in": copies,
            "ledger": ledger,
            "reuse": reuse or None,
            "unit": {"contributions": contributions, "identifier": identifier},
            "budget": {
                "epsilon": epsilon,
                "rho": rho,
                "delta": delta,
                "composition": "gaussian" if gaussian else None,
            },
            "read": vars(reading.layout),
            "columns": {
                n: {"type": c.type, "format": c.format} for n, c in reading.columns.items()
            },
        },
        codebook,
        public_codebook,
    )
    secrets = {
        "ledger": facade.has_password(ledger),
        "database": is_database and facade.has_password(file),
    }
    _write_new(out, text, is_private=any(secrets.values()))
    for whose in (whose for whose, held in secrets.items() if held):
        say(
            f"{out} holds the {whose}'s password, so only you can read it. To share it, move "
            "the password to PGPASSWORD or ~/.pgpass."
        )
    if copies:
        say(
            f"Each snapshot's declared columns will be copied into {out.with_name(copies)}, for "
            "you alone to read. To keep no copy, remove copy_in: the table must then stay as it is."
        )
    if codebook and not public_codebook:
        say(
            f"The file's codebook gives keys, labels or missing codes for {len(codebook)} "
            f"column{'s' * (len(codebook) > 1)}. They are in {out} as comments. Remove the # "
            "from those that are public, and that were not made from the rows."
        )
    how = 'Before the first query, add composition = "gaussian" under [budget].'
    for note in [*reading.notes, *facade.composition_advice(total, how)]:
        say(note)
    if reading.layout.header_row == 0:
        say("The columns are numbered. You may rename them under [columns], keeping their order.")
    say(
        f"Wrote {out}, with {len(reading.columns)} columns. Add bounds and keys, then "
        f"run: reticent check {out}"
    )


def _naming_flags(message: str) -> str:
    """A refused file has no declaration yet, so its layout can be set only with flags."""

    def flag(found: re.Match[str]) -> str:
        verb = "Pass" if found["verb"] == "Set" else "pass"
        return f"{verb} --{found['key'].replace('_', '-')}{' ' if found['joint'] else ''}"

    return _SETTING.sub(flag, message)


def _exists(out: Path) -> Exception:
    from reticent.facade import InvalidInputError

    return InvalidInputError(f"{out} already exists.\nEdit it, or choose another --out.")


def _named_from(folder: Path, file: Path) -> str:
    """A relative path, unless none leads there: from another drive or share, or out of a link."""
    with suppress(ValueError):
        relative = Path(os.path.relpath(file, folder))
        if (folder / relative).resolve() == file.resolve():
            return relative.as_posix()
    return file.absolute().as_posix()


def _write_new(out: Path, text: str, is_private: bool) -> None:
    """It overwrites no file that appeared while the data was read, and leaves no part of one."""
    from reticent import facade

    try:
        with ExitStack() as undo:
            out.touch(exist_ok=False)
            undo.callback(out.unlink)
            if is_private:
                facade.write_private(out, text)
            else:
                out.write_bytes(text.encode())
            undo.pop_all()
    except FileExistsError:
        raise _exists(out) from None
    except OSError as error:
        raise facade.InvalidInputError(
            f"{out} cannot be written: {error.strerror}.\nMend that, or choose another --out."
        ) from None


def check(
    declaration: Declared,
    identifier: Annotated[
        str | None, Option(help="A column that tells people apart, to count their rows.")
    ] = None,
    format: FormatOption = Format.TABLE,
) -> None:
    """Show the curator how the file is read. Do not publish this."""
    from reticent import LedgerError
    from reticent.facade import Dataset, diagnose

    dataset = Dataset(declaration)
    with working("Reading the file"):
        found = diagnose(dataset, identifier)
    say("These figures are exact, and for the curator alone.")
    show(found.columns, format)
    for note in found.notes:
        say(note)
    for failure in found.failures:
        say(f"Failed: {failure}")
    # The figures come first, since they may show why the dataset cannot be opened.
    try:
        with working("Opening the dataset"):
            dataset.open_as_curator(rehearsal=True)
    except LedgerError as error:
        say(f"Failed: {error}")
        raise Exit(1) from None
    raise Exit(1 if found.failures else 0)


def dataset_name(stem: str) -> str:
    """A name that needs no quotes in SQL."""
    name = "".join(c if c.isalnum() else "_" for c in stem)
    return name if name[:1].isalpha() else f"data_{name}"


def declaration_text(
    document: Mapping[str, Any],
    codebook: Mapping[str, Mapping[str, object]] | None = None,
    is_public: bool = False,
) -> str:
    """A declaration as TOML, with a line for each column. Keys that are None are left out.

    A column in the `codebook` has a line for each key, so that each can be confirmed by itself.
    """
    tables = {key: value for key, value in document.items() if isinstance(value, Mapping)}
    lines = _pairs({key: value for key, value in document.items() if key not in tables})
    for name, table in tables.items():
        lines += ["", *_COLUMNS_ADVICE * (name == "columns"), f"[{name}]"]
        for key, value in table.items():
            if name == "columns" and codebook and key in codebook:
                start = _pairs({key: 0})[0].removesuffix(" = 0") + "."
                lines += [start + pair for pair in _pairs(value)]
                lines += ["# " * (not is_public) + start + pair for pair in _pairs(codebook[key])]
            else:
                lines += _pairs({key: value})
    return "\n".join(lines) + "\n"


def _pairs(values: Mapping[str, object]) -> list[str]:
    import tomli_w

    return [
        tomli_w.dumps({key: 0}).removesuffix("0\n") + _inline(value)
        for key, value in values.items()
        if value is not None
    ]


def _inline(value: object) -> str:
    import tomli_w

    if isinstance(value, Mapping):
        return f"{{ {', '.join(_pairs(value))} }}"
    if isinstance(value, list):
        return f"[{', '.join(map(_inline, value))}]"
    return tomli_w.dumps({"x": value}).removeprefix("x = ").removesuffix("\n")
