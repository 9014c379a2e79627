"""The `kernpack` command."""

import signal
import sys

from . import _native


def main() -> int:
    # Let Ctrl-C end the process at once. Python's handler would only run after the command.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    return _native.run(["kernpack", *sys.argv[1:]])


if __name__ == "__main__":
    sys.exit(main())
