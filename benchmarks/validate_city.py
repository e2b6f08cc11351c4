"""What the official CityJSON validator says of files: validate_city.py FILE...

It needs cjvalpy 0.4.1, which has wheels for macOS and Windows only. That takes whole documents, so each feature of a
stream is checked as a document with the stream's header.
"""

import json
import sys
from collections import Counter
from pathlib import Path

from cjvalpy import CJValidator


def documents(path):
    text = path.read_text("utf-8")
    if path.suffix != ".jsonl":
        return [text]
    header, *features = map(json.loads, text.splitlines())
    filled = (header | {name: feature[name] for name in ("CityObjects", "vertices")} for feature in features)
    return list(map(json.dumps, [header, *filled]))


def verdict(document):
    validator = CJValidator([document])
    word = "valid" if validator.validate() else "INVALID"
    checks = (part.split(" ===\n") for part in f"\n{validator.get_report()}".split("\n=== ")[1:])
    remarks = [name for name, result in checks if not result.startswith("ok")]
    return f"{word}, with remarks on {', '.join(remarks)}" if remarks else word


if __name__ == "__main__":
    for path in map(Path, sys.argv[1:]):
        print(f"{path.name}: {dict(Counter(map(verdict, documents(path))))}")
