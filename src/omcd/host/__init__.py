"""The machine: safe reads, atomic writes, locks, process probes and git."""
