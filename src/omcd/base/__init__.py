"""What every layer uses: errors, wording and redaction."""
