"""The process that keeps running: its loop, what wakes it, and its service."""
