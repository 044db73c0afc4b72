"""Answering a query from what the ledger holds, and buying only what is missing."""
