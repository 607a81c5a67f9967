"""The rules that judge one session. Each file here has one, and is found without a list."""
