"""Messages to a person: their wording, and their sending."""
