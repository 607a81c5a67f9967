"""The brake: a hook in Claude Code that holds a session, or ends its turn, on omcd's word."""
