"""Internal: drawing and wording noisy figures so that they are not misread."""
