"""Internal: a SQL query into a plan. Importing this imports sqlglot."""

from reticent.frontends.sql.compiler import compile_sql

__all__ = ["compile_sql"]
