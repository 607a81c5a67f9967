"""Access to the machine: safe reads, atomic writes, locks, processes, mounts and git."""
