"""The pages, in the order of their steps: what each shows, and what its forms do."""
