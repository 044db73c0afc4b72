"""One lowering of plans to SQL, which Spark and DuckDB run."""
