"""Internal: exact samplers, the only source of noise."""
