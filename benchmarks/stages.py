"""One run of infer, split by stage: stages.py IMAGE OUTPUT"""

import logging
import sys
import time
from collections import Counter
from typing import ClassVar

import footprint_cli


class Totals(logging.Handler):
    seconds: ClassVar = Counter[str]()

    def emit(self, record: logging.LogRecord) -> None:
        self.seconds[record.args[0]] += record.args[1]


if __name__ == "__main__":
    started, infer = time.perf_counter(), footprint_cli.infer
    Totals.seconds["imports"] = time.perf_counter() - started
    logging.getLogger("footprint_cli.stages").addHandler(Totals())
    logging.getLogger("footprint_cli.stages").setLevel(logging.DEBUG)
    infer(*sys.argv[1:], device="cpu", overwrite=True)
    print("Seconds, summed over threads:", ", ".join(f"{name} {total:.2f}" for name, total in Totals.seconds.items()))
