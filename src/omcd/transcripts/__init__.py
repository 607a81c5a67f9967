"""Conversations, whichever program recorded them: entries, the fold and the session."""
