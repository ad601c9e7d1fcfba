"""A processor on amazon_kclpy. It raises an exception at the first record with the key "raise"."""

import json
from pathlib import Path
from typing import Any

from amazon_kclpy import kcl
from amazon_kclpy.v3.processor import RecordProcessorBase


def note(text: str) -> None:
    with open("seen.txt", "a", encoding="utf-8") as seen:
        print(text, file=seen)


class Processor(RecordProcessorBase):
    def initialize(self, given: Any) -> None:
        note(f"after {given.sequence_number}")

    def process_records(self, given: Any) -> None:
        for record in given.records:
            if record.partition_key == "raise" and not Path("raised").exists():
                Path("raised").touch()
                raise ValueError("not yet")
            note(json.loads(record.binary_data)["type"])
        last = given.records[-1]
        given.checkpointer.checkpoint(last.sequence_number, last.sub_sequence_number)

    def lease_lost(self, given: Any) -> None:
        note("lost")

    def shard_ended(self, given: Any) -> None:
        note("ended")
        given.checkpointer.checkpoint()

    def shutdown_requested(self, given: Any) -> None:
        given.checkpointer.checkpoint()


kcl.KCLProcess(Processor()).run()
