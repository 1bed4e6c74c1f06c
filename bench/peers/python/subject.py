"""What the Python subjects share. The contract is in bench/src/subject.rs."""

import asyncio
import json
import os
import sys
import time
from collections.abc import Callable, Coroutine
from pathlib import Path

UPSTREAM, WARM_UP, PROMPT = sys.argv[1], sys.argv[3], sys.argv[4]
STREAMS, STALL = int(sys.argv[2]), int(sys.argv[5]) / 1000
MAX_STEPS = 10_000

_saved: list[int] = []


def save(text: str) -> str:
    """Saves text."""
    _saved.append(len(text))
    return "Saved."


class Meter:
    """Counts from the moment it is made."""

    def __init__(self) -> None:
        _saved.clear()
        self.cpu, self.peak = _spent()

    def report(self, answer_bytes: int) -> None:
        """Ends the process, so that no subject reads on after a stall."""
        cpu, peak = _spent()
        cost = {"cpu_micros": cpu - self.cpu, "peak_kb": peak - self.peak}
        print(json.dumps({**cost, "text_bytes": answer_bytes + sum(_saved)}), flush=True)
        os._exit(0)


def measure(run: Callable[[str, float], Coroutine[None, None, int]]) -> None:
    async def main() -> None:
        await run(WARM_UP, 0)
        meter = Meter()
        meter.report(sum(await asyncio.gather(*(run(PROMPT, STALL) for _ in range(STREAMS)))))

    asyncio.run(main())


def _spent() -> tuple[float, float]:
    """The peak of `getrusage` would start at that of the parent."""
    peak = Path("/proc/self/status").read_text(encoding="utf-8").split("VmHWM:")[1].split()[0]
    return time.process_time() * 1e6, int(peak) * 1.024
