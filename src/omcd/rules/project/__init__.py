"""The rules that judge the state of one project."""
