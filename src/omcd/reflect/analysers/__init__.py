"""Turning the ledger's digests into candidates."""
