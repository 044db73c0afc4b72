"""The trusted core: a bug here can break privacy. It imports nothing else of Reticent."""
