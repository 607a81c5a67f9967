"""Claude Code's and nanobot's folders, which omcd only ever reads."""
