"""What has been released, as `released.jsonl` records it. That file only grows.

Each line is an entry with a `kind` and a `name`. A release's entries end with a seal: a digest of all above.
"""

import hashlib
import json
from pathlib import Path

RECORD = Path(__file__).with_name("released.jsonl")


def released(*kinds):
    entries = map(json.loads, RECORD.read_text().splitlines())
    return [entry for entry in entries if entry["kind"] in kinds]


def seal(version, lines):
    return {"kind": "seal", "name": version, "sha256": hashlib.sha256("\n".join(lines).encode()).hexdigest()}
