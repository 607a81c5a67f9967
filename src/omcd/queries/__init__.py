"""Answers that change nothing: status, why and doctor."""
