"""From noisy values to estimates, intervals and previews. Nothing here sees a private row."""
