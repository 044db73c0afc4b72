"""Starting the engine that a declaration names."""

import os
from collections.abc import Mapping
from importlib.util import find_spec
from typing import Any

from reticent.base.errors import InvalidInputError
from reticent.sources.engine_tables import EngineName, Host
from reticent.sources.passwords import has_password, masked

_LOOPBACK = {"spark.driver.host": "127.0.0.1", "spark.driver.bindAddress": "127.0.0.1"}
# With any of these, the cluster is chosen outside the declaration.
_CLUSTER_VARIABLES = ("PYSPARK_GATEWAY_PORT", "SPARK_CONF_DIR", "SPARK_HOME", "SPARK_REMOTE")


def start(engine: EngineName, settings: Mapping[str, Any]) -> Host:
    if find_spec("pyspark" if engine == "spark" else engine) is None:
        raise InvalidInputError(
            f"The engine {engine} is not installed.\n"
            f"In a clone of Reticent, run: pip install '.[{engine}]'"
        )
    try:
        return Host(engine, _spark(settings) if engine == "spark" else _duckdb(settings))
    except Exception as error:
        cause = str(error).strip().partition("\n")[0] or type(error).__name__
        for key, value in settings.items():
            if value and has_password(f"{key}={value}"):
                cause = cause.replace(str(value), "***")
        cause = masked(cause)
        fix = "Check its settings" + ", and that Java 17 or later is installed" * (
            engine == "spark"
        )
        raise InvalidInputError(f"The engine {engine} did not start: {cause}\n{fix}.") from None


def _duckdb(settings: Mapping[str, Any]) -> Any:
    import duckdb

    return duckdb.connect(config=dict(settings))


def _spark(settings: Mapping[str, Any]) -> Any:
    """The running session, or a new one. One on this machine alone listens on loopback."""
    from pyspark.sql import SparkSession

    defaults: dict[str, str] = {}
    if "spark.remote" not in settings and not SparkSession.getActiveSession():
        elsewhere = any(name in os.environ for name in _CLUSTER_VARIABLES)
        if str(settings.get("spark.master", "" if elsewhere else "local")).startswith("local"):
            defaults = {**_LOOPBACK, "spark.ui.enabled": "false", "spark.log.level": "ERROR"}
    return SparkSession.builder.config(map={**defaults, **settings}).getOrCreate()
