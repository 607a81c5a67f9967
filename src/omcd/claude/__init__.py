"""All that omcd knows of Claude Code. Other packages reach it through `omcd.programs`."""
