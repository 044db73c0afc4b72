"""Internal: files and frames in, with a declared schema."""
