"""The only code that knows `.omc`: its layout, records, locks and edits."""
