"""The commands: their arguments, their refusals and their output."""
