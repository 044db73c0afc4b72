"""Internal: privacy losses, their composition and conversions."""
