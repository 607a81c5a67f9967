"""The rules that judge what belongs to no project and to no session."""
