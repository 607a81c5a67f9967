"""Changing things. Each kind of change owns its making, its check after a crash, and its undo."""
