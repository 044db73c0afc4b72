"""Files that come from the browser. Their copies last only as long as the wizard runs."""

import gzip
import hashlib
import os
import re
import shutil
import tempfile
import zipfile
import zlib
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from werkzeug.datastructures import FileStorage

from reticent.core.errors import DataError

MOST_BYTES = 200 * 10**6
MOST_UNPACKED = 1000 * 10**6
TOO_LARGE = (
    f"This file is too large to upload: the most is {MOST_BYTES // 10**6} MB.\n"
    "Give its place on this computer instead."
)


@dataclass(frozen=True)
class File:
    path: Path
    is_copy: bool

    @property
    def marks(self) -> tuple[str, ...]:
        """What a ledger knows these very bytes by."""
        if not os.path.isfile(self.path):
            return ()
        try:
            with self.path.open("rb") as file:
                return (hashlib.file_digest(file, "sha256").hexdigest(),)
        except OSError as error:
            raise DataError(
                f"{self.path} cannot be read: {error.strerror}.\nChoose a file that you may open."
            ) from None

    def discard(self) -> None:
        if self.is_copy:
            shutil.rmtree(self.path.parent, ignore_errors=True)


def receive(upload: FileStorage, scratch: Path) -> File:
    """The copy keeps the file's name, which the declaration will give as its source."""
    name = re.split(r"[/\\]", upload.filename or "")[-1]
    name = "".join(c if c.isprintable() else "_" for c in name)
    name = name.encode()[-200:].decode(errors="ignore").lstrip("~. ") or "data"
    if name.lower().endswith(".toml"):
        raise DataError(
            "A declaration points to files beside it, so it cannot be uploaded.\n"
            "Give its place on this computer instead."
        )
    file = File(Path(tempfile.mkdtemp(dir=scratch, prefix="upload-"), name), is_copy=True)
    try:
        upload.save(file.path)
    except OSError as error:
        file.discard()
        raise DataError(
            f"The file cannot be copied: {error.strerror}.\n"
            "Give its place on this computer instead."
        ) from None
    if _unpacked_size(file.path) > MOST_UNPACKED:
        file.discard()
        raise DataError(
            f"This file unpacks to more than {MOST_UNPACKED // 10**6:,} MB.\n"
            "Save it as Parquet, and give its place on this computer."
        )
    return file


def _unpacked_size(path: Path) -> int:
    """As far as the limit. What is wrong with a damaged file is for its reader to say."""
    size = 0
    with suppress(zipfile.BadZipFile), zipfile.ZipFile(path) as workbook:
        return sum(part.file_size for part in workbook.infolist())
    with suppress(OSError, EOFError, zlib.error), gzip.open(path) as packed:
        while size <= MOST_UNPACKED and (chunk := packed.read(2**20)):
            size += len(chunk)
    return size
