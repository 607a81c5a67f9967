"""Turning the ledger's digests into sightings."""
