"""Print the subcommands and flags of `reticent`, and the routes of its wizard, as JSON.

Both are caught on their way into Typer and Flask, so no module of ours is named.
"""

import contextlib
import enum
import json
import re
import runpy
import sys
import typing
from unittest import mock

import flask
import typer
from waitress.server import BaseWSGIServer


def run(*arguments):
    with (
        mock.patch.object(sys, "argv", ["reticent", *arguments]),
        contextlib.redirect_stdout(sys.stderr),
        contextlib.suppress(SystemExit),
    ):
        runpy.run_module("reticent", run_name="__main__")


def commands():
    with mock.patch.object(typer.Typer, "__call__", autospec=True) as call:
        run()
    return dict(described("reticent", typer.main.get_command(call.call_args.args[0])))


def described(path, command):
    options = [each for each in command.params if each.param_type_name == "option"]
    flags = {
        flag: {**parameter(each), "takes a value": not each.is_flag, "turns off": off}
        for each in options
        for off, flags in ((False, each.opts), (True, each.secondary_opts))
        for flag in flags
    }
    arguments = [parameter(each) for each in command.params if each not in options]
    yield path, {"flags": flags, "arguments": arguments}
    for name, inner in getattr(command, "commands", {}).items():
        yield from described(f"{path} {name}", inner)


def parameter(each):
    return {
        "required": each.required,
        "default": None if each.required else str(getattr(each.default, "value", each.default)),
        "repeats": each.multiple or each.nargs == -1,
        "choices": [str(getattr(choice, "value", choice)) for choice in choices(each)],
    }


def choices(each):
    if hasattr(each, "type"):  # Older versions of Typer keep them in Click's type.
        return getattr(each.type, "choices", ())
    kind = each.type_descriptor.annotation
    if isinstance(kind, enum.EnumType):
        return kind
    return typing.get_args(kind) if typing.get_origin(kind) is typing.Literal else ()


def routes():
    made = mock.patch.object(
        flask.Flask, "__init__", autospec=True, side_effect=flask.Flask.__init__
    )
    with made as init, mock.patch.object(BaseWSGIServer, "run"):
        run("wizard", "--no-browser", "--folder", "wizard")
    # What a route calls its variables is not seen from outside.
    return sorted(
        f"{method} {re.sub(r'[a-z_]+>', '>', rule.rule)}"
        for rule in init.call_args.args[0].url_map.iter_rules()
        for method in rule.methods
    )


if __name__ == "__main__":
    json.dump({"commands": commands(), "routes": routes()}, sys.stdout)
