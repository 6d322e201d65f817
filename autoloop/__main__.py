"""The entry point."""

import gc
import io
import sys


def main() -> None:
    # A pipe on Windows has a legacy encoding, which lacks the bar, the ticks and most languages.
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # a closed one is None
            stream.reconfigure(encoding="utf-8", errors="replace")
    # Most commands end in a moment, of which a tenth would go on collecting among their imports.
    gc.set_threshold(150_000)
    try:
        from autoloop.cli.main import main as command  # in here, since Ctrl-C may come this early

        command(prog_name="autoloop")
    except KeyboardInterrupt:
        sys.exit(130)
    finally:
        gc.freeze()  # spares the last collection, as Python exits


if __name__ == "__main__":
    main()
