"""The entry point. It tunes the garbage collector before anything heavy is imported."""

import gc
import sys
from typing import NoReturn

# At the default of 700, collecting takes a fifth of a large sweep and frees next to nothing.
_COLLECTION_THRESHOLD = 200_000


def main() -> NoReturn:
    gc.set_threshold(_COLLECTION_THRESHOLD)
    from omcd.cli.main import run, use_utf8

    use_utf8()
    exit_code = run(sys.argv[1:])
    gc.freeze()  # Spares a last collection, of memory that is about to be given back anyway.
    sys.exit(exit_code)


if __name__ == "__main__":
    main()
