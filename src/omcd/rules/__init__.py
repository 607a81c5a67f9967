"""Pure decisions: facts, settings and a time go in, and verdicts come out."""
