"""Internal: the pages of `reticent wizard`. They write a declaration and a plan, and publish it."""
