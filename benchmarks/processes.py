"""Timing whole processes."""

import shutil
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

LUNGREG = shutil.which("lungreg") or str(Path(sys.executable).with_name("lungreg"))


@dataclass(frozen=True)
class Timed:
    seconds: float
    gigabytes: float
    output: str


def timed(*command: object, allowed: tuple[int, ...] = (0,)) -> Timed:
    """Memory is the largest resident size of the process and its children, sampled every 25 ms."""
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        began = time.perf_counter()
        process, sizes = psutil.Popen(list(map(str, command)), stdout=output, stderr=errors), [0]

        def watch() -> None:
            while process.returncode is None:
                with suppress(psutil.Error):
                    sizes.append(sum(each.memory_info().rss for each in (process, *process.children())))
                time.sleep(0.025)

        threading.Thread(target=watch, daemon=True).start()
        process.communicate()
        seconds = time.perf_counter() - began
        output.seek(0), errors.seek(0)
        if process.returncode not in allowed:
            raise subprocess.SubprocessError(f"{command} failed: {errors.read()}")
        return Timed(seconds, max(sizes) / 1e9, output.read())
