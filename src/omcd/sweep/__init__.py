"""Sweeping: the cycle that one project or session goes through, and the queue of them all."""
