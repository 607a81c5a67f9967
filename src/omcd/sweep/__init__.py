"""One pass: discover, observe, decide, act, notify. Also undo and stop."""
