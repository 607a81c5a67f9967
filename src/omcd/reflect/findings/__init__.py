"""Findings: their store, their life cycle and their patches."""
