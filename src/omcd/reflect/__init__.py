"""Finds the mistakes that agents repeat, and proposes small changes to their instructions."""
