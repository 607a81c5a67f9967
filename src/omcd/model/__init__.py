"""The words that all layers share: facts, verdicts and the catalogue of events."""
