"""`omcd run`: the worker's loop, what wakes it, its scheduled jobs, and its system service."""
