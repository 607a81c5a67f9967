"""Claude Code's folder: its registry, transcripts and statistics."""
