"""Runs a script or a module as `python` would, with the stand-ins installed."""

import argparse
import runpy
import sys
from pathlib import Path

from perceptops.compat import install


def main() -> None:
    parser = argparse.ArgumentParser(
        "python -m perceptops.compat",
        "%(prog)s [--force] (SCRIPT | -m MODULE) [ARGUMENT ...]",
        "Runs a program with stand-ins for the compiled extensions that it cannot load.",
        allow_abbrev=False,
    )
    parser.add_argument(
        "--force", action="store_true", help="use our functions also where an extension loads"
    )
    parser.add_argument("-m", action="store_true", dest="is_module", help="run a module, not a script")
    # torch.distributed.launch puts this before the program's name.
    parser.add_argument("--local-rank", "--local_rank", help=argparse.SUPPRESS)
    parser.add_argument("command", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if not options.command:
        parser.error("name a script, or -m and a module")
    program, *arguments = options.command
    if not options.is_module and not Path(program).exists():
        parser.error(f"there is no script {program!r}")
    if options.local_rank is not None:
        arguments.insert(0, f"--local-rank={options.local_rank}")

    install(force=options.force)
    sys.argv[:] = [program, *arguments]
    if options.is_module:
        runpy.run_module(program, run_name="__main__", alter_sys=True)
    else:
        if not getattr(sys.flags, "safe_path", False):
            sys.path[0] = str(Path(program).resolve().parent)  # `python -m` put the working folder there
        runpy.run_path(str(Path(program).absolute()), run_name="__main__")


if __name__ == "__main__":
    main()
