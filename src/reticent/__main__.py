"""`python -m reticent` is the `reticent` command."""

from reticent_cli.app import start

start()
