"""Turning the ledger's excerpts and a model's answers into candidates for findings."""
