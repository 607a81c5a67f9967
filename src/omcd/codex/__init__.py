"""All that omcd knows of Codex. It only ever reads."""
