"""Internal: for each statistic, the integers it needs, its noise, estimate and interval."""
