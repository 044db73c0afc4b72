"""Keeping the password of a URL or a connection string out of messages and files."""

import os
import re
import tempfile
from pathlib import Path
from urllib.parse import unquote

# A password may hold any character, so each pattern takes too much rather than too little.
_SECRETS = re.compile(
    r"(:/+[^:/\s]*:).+(?=@)"
    r"|(\w:)(?![/\\])\S+(?=@)"
    r"|((?:password|passwd|pwd|secret|token|signature|\bsig|(?:access|account)[._]?key)\s*=).+",
    re.IGNORECASE,
)


def masked(text: str) -> str:
    """A message with stars in place of each password."""
    return _SECRETS.sub(lambda found: f"{found[found.lastindex or 0]}***", text)


def has_password(text: object) -> bool:
    return any(_SECRETS.search(form) for form in (str(text), unquote(str(text))))


def without_password(ledger: str) -> str:
    """A PostgreSQL URL that takes its password from PGPASSWORD or ~/.pgpass. A path is kept."""
    if "://" not in ledger:
        return ledger
    address, _, query = re.sub(r"(://[^:/@]*):[^/]*@", r"\1@", ledger, count=1).partition("?")
    kept = "&".join(part for part in query.split("&") if not has_password(part))
    return f"{address}?{kept}" if kept else address


def write_private(path: Path, text: str) -> None:
    """The file appears whole, and is for its owner alone to read from its first byte."""
    handle, draft = tempfile.mkstemp(dir=path.parent, prefix=".reticent-")
    try:
        with open(handle, "wb") as file:
            file.write(text.encode())
        os.replace(draft, path)
    finally:
        Path(draft).unlink(missing_ok=True)
