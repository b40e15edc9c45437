"""`python -m controversy` is the same as `controversy`."""

import sys

from controversy.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
