"""Finds the mistakes that agents repeat, and proposes small changes to their instructions.

`ingest` reads transcripts into the ledger. `analysers` find recurring patterns there, by rules or
by asking a model. `findings` stores those, and applies the patches that a person approves.
"""
