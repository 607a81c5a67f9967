"""Settings, how they are loaded, and where omcd's own files lie."""
