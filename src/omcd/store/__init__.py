"""omcd's own files: the database, the audit log and the daemon's record."""
