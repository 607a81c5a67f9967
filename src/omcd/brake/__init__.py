"""The brake: the hook that holds a session or ends its turn, and the markers that tell it to."""
