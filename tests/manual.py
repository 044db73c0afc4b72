"""Follow a page of the manual from top to bottom, as a reader would.

Python blocks share their names. A TOML block that starts with `# NAME.toml` is saved under that
name. Each line of a shell block must succeed, unless it ends in `# exits with N`.
"""

import os
import re
import shlex
import subprocess
import sys
from contextlib import ExitStack, redirect_stdout
from io import BytesIO, TextIOWrapper
from pathlib import Path
from unittest.mock import patch

from reticent_cli.app import main

BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
_SERVICE_PORT = "8400"


def follow(page, shell):
    """Run a page's examples in the working folder, and give the names that they define."""
    names = {}
    with ExitStack() as stack:
        stack.enter_context(patch.dict(os.environ))
        terminal = _Terminal(stack)
        for language, text in BLOCK.findall(page.read_text(encoding="utf-8")):
            text = text.replace(f"http://127.0.0.1:{_SERVICE_PORT}", terminal.address)
            if language == "python":
                exec(compile(text, page.name, "exec"), names)
            elif language == "toml" and (named := re.match(r"# (\S+\.toml)\n", text)):
                Path(named[1]).write_text(text, encoding="utf-8")
            elif language == "sh" and shell:
                for line in text.replace("\\\n", "").splitlines():
                    terminal.run(line)
    return names


class _Terminal:
    """Runs `reticent` in this process, which saves a second a line, and the rest in a shell."""

    def __init__(self, stack):
        self._stack = stack
        self.address = "http://127.0.0.1:0"

    def run(self, line):
        if exported := re.fullmatch(r"export (\w+)=\$\((.*)\)", line):
            os.environ[exported[1]] = _command(exported[2]).strip()
        elif line.startswith("reticent serve "):
            self._serve(line.removesuffix("&").replace(_SERVICE_PORT, "0"))
        elif line.startswith("reticent "):
            print(_command(line))
        else:
            subprocess.run(line, shell=True, check=True, env=os.environ | {"no_proxy": "*"})

    def _serve(self, line):
        """Serve on a free port, which then stands in for the page's."""
        words = [sys.executable, "-m", *shlex.split(line)]
        service = subprocess.Popen(words, stdout=subprocess.PIPE, text=True)
        self._stack.enter_context(service)
        self._stack.callback(service.terminate)
        self.address = service.stdout.readline().strip().rstrip("/")
        assert self.address.startswith("http://127.0.0.1:"), line


def _command(line):
    expected = re.search(r"# exits with (\d)", line)
    output, code = TextIOWrapper(BytesIO(), encoding="utf-8", write_through=True), 0
    with patch.object(sys, "argv", shlex.split(line, comments=True)), redirect_stdout(output):
        try:
            main()
        except SystemExit as ended:
            code = ended.code or 0
    assert code == (int(expected[1]) if expected else 0), line
    return output.buffer.getvalue().decode()
