"""Reading what is new in transcripts into the ledger."""
