#!/usr/bin/env python3
"""Counts events by type. It speaks the protocol itself, and so needs no package.

headwater consume events --name count-py --once -- python3 count.py
"""

import base64
import json
import sys
from collections import Counter
from typing import Any


def send(message: dict[str, str]) -> None:
    print("\n" + json.dumps(message), flush=True)


def checkpoint() -> None:
    """Saves that every record so far is done with."""
    send({"action": "checkpoint"})
    error = json.loads(sys.stdin.readline())["error"]
    if error is not None:
        sys.exit(f"the checkpoint failed: {error}")


def count(records: list[dict[str, Any]]) -> Counter[str]:
    events = (json.loads(base64.b64decode(record["data"])) for record in records)
    return Counter(event.get("type", "unknown") for event in events)


def main() -> None:
    for line in sys.stdin:
        message = json.loads(line)
        action = message["action"]
        if action == "processRecords":
            for kind, n in sorted(count(message["records"]).items()):
                print(f"{kind}: {n}", file=sys.stderr)
        if action in ("processRecords", "shardEnded"):
            checkpoint()
        send({"action": "status", "responseFor": action})


if __name__ == "__main__":
    main()
