"""`python -m lamella` becomes the command itself."""

import os
import signal
import sys
from pathlib import Path

if __name__ == "__main__":
    for number in signal.SIGPIPE, signal.SIGXFSZ:  # Python ignores them, and that would be inherited
        signal.signal(number, signal.SIG_DFL)
    command = str(Path(__file__).with_name("libexec") / "lamella")
    os.execv(command, [command, *sys.argv[1:]])
