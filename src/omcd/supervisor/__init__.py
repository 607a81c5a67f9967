"""Observe, decide, act, audit; and the daemon that does so over and over."""
