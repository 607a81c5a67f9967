"""omcd watches Claude Code sessions, and the state of oh-my-claudecode and ultrapower.

The command line is the public interface; every module here is private.
"""

__version__ = "0.4.0"
PACKAGE = __path__[0]
