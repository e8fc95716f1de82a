"""make bench [TOPICS='kernel noc'] [PEERS='booksim=PATH ...']"""

import importlib
import sys
import tempfile
from pathlib import Path

import measure


def main(arguments):
    pairs = (argument.partition("=") for argument in arguments if "=" in argument)
    peers = {name: Path(path).resolve() for name, _, path in pairs}
    modules = Path(__file__).parent.glob("bench_*.py")
    all_topics = sorted(path.stem.removeprefix("bench_") for path in modules)
    for topic in [argument for argument in arguments if "=" not in argument] or all_topics:
        print(topic, flush=True)
        with tempfile.TemporaryDirectory() as directory:
            importlib.import_module(f"bench_{topic}").run_benchmarks(peers, Path(directory))
    print(f"{len(measure.missed_targets)} targets missed")
    return 1 if measure.missed_targets else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
