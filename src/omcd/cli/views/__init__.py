"""How rows, reports and findings are laid out on a terminal."""
