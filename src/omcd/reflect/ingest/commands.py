"""The part of `transcripts/shell.py` with which reflect reads shell commands."""

from omcd.transcripts.shell import head_of, simple_commands

__all__ = ["head_of", "simple_commands"]
