"""Finding the queries that are tables of the same rows, and asking for them as one workload."""
