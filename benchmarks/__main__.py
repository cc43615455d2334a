"""The command line."""

import argparse
import sys
from contextlib import ExitStack, closing

from . import report
from .contenders import CONTENDERS
from .environment import interpreter
from .race import Worker, race
from .rows import ROWS


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks",
        description="Time graphai beside its peers and plain asyncio, checking every result.",
        epilog=f"Rows: {', '.join(ROWS)}. Contenders: {', '.join(CONTENDERS)}.",
    )
    add = parser.add_argument
    add("rows", nargs="*", metavar="ROW", help="a row (fork-2) or family (fork); default: all")
    add("-c", "--contenders", default=",".join(CONTENDERS), help="comma-separated; default: all")
    add("-n", "--rounds", type=int, default=30, help="keep the best of this many; default: 30")
    args = parser.parse_args()

    families = {name: {name, name.partition("-")[0]} for name in ROWS}
    contenders = args.contenders.split(",")
    if unknown := set(args.rows).difference(*families.values()):
        parser.error(f"no row {min(unknown)!r}; choose from {', '.join(ROWS)}")
    if unknown := set(contenders).difference(CONTENDERS):
        parser.error(f"no contender {min(unknown)!r}; choose from {', '.join(CONTENDERS)}")
    if args.rounds < 1:
        parser.error("--rounds must be at least 1")
    args.rows = [ROWS[name] for name in ROWS if not args.rows or families[name] & set(args.rows)]
    args.contenders = [name for name in CONTENDERS if name in contenders]
    return args


def main() -> int:
    """Return 1 if graphai failed or gave a wrong result. A missed target is only reported."""
    args = parse()
    results = {}
    with ExitStack() as stack:
        workers = [
            stack.enter_context(closing(Worker(name, interpreter(name))))
            for name in args.contenders
        ]
        versions = [worker.version() for worker in workers]
        print(report.header(args.contenders), flush=True)
        for row in args.rows:
            results[row.name] = race(row, workers, args.rounds)
            print(report.line(row, results), flush=True)
    print(report.footer(results, versions, args.rounds))
    return int(any(row["graphai"].problem for row in results.values() if "graphai" in row))


if __name__ == "__main__":
    sys.exit(main())
