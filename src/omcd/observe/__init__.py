"""Looking at the machine: which projects and sessions there are, and the facts of each."""
