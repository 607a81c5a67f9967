"""Notifying a person: the wording, the sending, and the heartbeat."""
