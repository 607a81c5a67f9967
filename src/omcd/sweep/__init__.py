"""The pass over all scopes: its queue, its slices, and what it may pass over."""
