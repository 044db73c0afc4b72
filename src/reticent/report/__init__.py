"""Internal: publishing many queries at once, as a bundle."""
