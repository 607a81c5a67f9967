"""The rules that judge one session. Each file lists its own in `RULES`, and is found by itself."""
