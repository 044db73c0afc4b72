"""The libraries that are compared, each in its own environment."""

import subprocess
import sys

from common import peer, tumult

PEERS = {"opendp": "OpenDP", "tumult": "Tumult", "pipelinedp": "PipelineDP"}
PACKAGES = {
    "reticent": ("reticent", "polars"),
    "opendp": ("opendp", "polars"),
    "tumult": ("tmlt.analytics", "tmlt.core", "pyspark"),
    "pipelinedp": ("pipeline-dp", "python-dp"),
}


def interpreter(library):
    match library:
        case "opendp":
            return peer("opendp-polars", "opendp[polars]")
        case "tumult":
            return tumult()
        case "pipelinedp":
            return peer("pipelinedp", "pipeline-dp", "pyarrow")
    return sys.executable


def versions(library):
    code = (
        "import sys; from importlib.metadata import version;"
        "print(*(f'{n} {version(n)}' for n in sys.argv[1:]), f'Python {sys.version.split()[0]}',"
        "sep=', ')"
    )
    command = [interpreter(library), "-c", code, *PACKAGES[library]]
    return subprocess.check_output(command, text=True).strip()
