"""All that omcd knows of Codex. Other packages reach it through `omcd.programs`."""
