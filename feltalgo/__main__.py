"""The program. `feltalgo.cli.main` is the same, for a process that goes on afterwards."""

import gc
import sys

from feltalgo import cli, cores


def main() -> None:
    # Collecting while libraries are imported, and again at exit, costs a fifth of a small job and frees nothing.
    gc.set_threshold(200_000)
    if cores.is_capped():
        from feltalgo.cli import exhaustion

        code = exhaustion.supervise(cli.main)
    else:
        code = cli.main()
    gc.freeze()
    sys.exit(code)


if __name__ == "__main__":
    main()
