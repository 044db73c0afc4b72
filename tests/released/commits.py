"""The released commits, oldest first. Every check against a release follows this list."""

RELEASED = [
    "48ddc5e",
]
