"""The entry point."""

import sys


def main() -> None:
    try:
        from autoloop.cli.main import main as command  # in here, since Ctrl-C may come this early

        command(prog_name="autoloop")
    except KeyboardInterrupt:
        sys.exit(130)


if __name__ == "__main__":
    main()
