"""One module for each command, named after it. They render, and decide nothing."""
