"""Mend the site's HTML where Markdown that reads well in the repository would not."""

import re


def on_page_content(html: str, **_: object) -> str:
    # In a table, GitHub needs a bar in code to be escaped, and Python-Markdown keeps the backslash.
    html = re.sub(r"<td>.*?</td>", lambda cell: cell[0].replace("\\|", "|"), html)
    # A browser would break a line after the dashes of a flag.
    return re.sub(r"<code>[^<]*</code>", _with_whole_flags, html)


def _with_whole_flags(code: re.Match[str]) -> str:
    return re.sub(r"--[a-z]+", r'<span class="flag">\g<0></span>', code[0])
