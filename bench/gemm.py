#!/usr/bin/env python3
"""Time `tune run` on the gemm example with cold caches, and Kernel Tuner on the same sweep if it is installed.

Needs a GPU and nvcc. Kernel Tuner also needs python-constraint2, xmltodict, jsonschema and cuda-python.
"""

import argparse
import importlib.util
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

N = 4096
EXAMPLE = Path(__file__).resolve().parent.parent / "configs" / "examples" / "gemm"


@dataclass
class Run:
    seconds: float
    tuner_mb: float
    study: dict[str, Any]
    phases: dict[str, float]


def cold_environment(scratch: str) -> dict[str, str]:
    return os.environ | {"LBTUNE_CACHE": f"{scratch}/lbtune", "CUDA_CACHE_PATH": f"{scratch}/driver"}


def peak_mb(pid: int) -> float:
    found = re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(found[1]) * 1024 / 1e6 if found else 0


def read_phases(log: str, start: float, end: float) -> dict[str, float]:
    """Cut the run at the moments that its log records."""
    marks = {"start-up and baseline": "study begun", "compile and screen": "search ended", "race": "race ended", "confirm": "verdict"}
    phases = {}
    for phase, message in marks.items():
        line = re.search(rf'^time=(\S+) .*msg="?{message}', log, re.MULTILINE)
        assert line, f"the log lacks {message!r}"
        at = datetime.fromisoformat(line[1]).timestamp()
        phases[phase], start = at - start, at
    return phases | {"report and exit": end - start}


def run_tune(tune: str, flags: list[str]) -> Run:
    with tempfile.TemporaryDirectory() as scratch, open(f"{scratch}/out.json", "w+") as out:
        command = [tune, "run", str(EXAMPLE / "gemm.yaml"), "--db", f"{scratch}/tune.db", "--format", "json", *flags]
        start, memory = time.time(), 0.0
        process = subprocess.Popen(command, stdout=out, env=cold_environment(scratch))
        while process.poll() is None:
            memory = max(memory, peak_mb(process.pid))
            time.sleep(0.005)
        end = time.time()
        out.seek(0)
        if process.returncode != 0 or not (study := json.load(out)["studies"][0])["timed"]:
            sys.exit("tune failed, or found no GPU")
        return Run(end - start, memory, study, read_phases(Path(f"{scratch}/tune.db.log").read_text(), start, end))


def kernel_tuner_sweep() -> None:
    """Sweep T from 256 to 1024 by 32 and B from 0 to 8, with Kernel Tuner's defaults, and print the seconds."""
    import kernel_tuner
    import numpy as np

    source = "#if B_\n#define BOUND __launch_bounds__(T_, B_)\n#else\n#define BOUND __launch_bounds__(T_)\n#endif\n"
    source += (EXAMPLE / "gemm.cu").read_text().replace("void gemm(", "void BOUND gemm(")
    random = np.random.default_rng(0)
    arguments = [random.random(N * N, np.float32), random.random(N * N, np.float32), np.zeros(N * N, np.float32), np.int32(N)]
    space = {"block_size_x": [16], "block_size_y": [16], "T_": list(range(256, 1025, 32)), "B_": list(range(9))}
    start = time.time()
    rows, _ = kernel_tuner.tune_kernel(
        "gemm", source, (N // 8, N // 8), arguments, space, restrictions=["T_ * B_ <= 2048"], lang="nvcuda", quiet=True
    )
    timed = [row for row in rows if isinstance(row.get("time"), float)]
    best = min(timed, key=lambda row: row["time"])
    print(json.dumps({"seconds": time.time() - start, "bounds": len(timed), "version": kernel_tuner.__version__,
                      "best": f"({best['T_']},{best['B_']}) {best['time']:.3f} ms"}))


def run_kernel_tuner() -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as scratch:
        done = subprocess.run([sys.executable, __file__, "--kernel-tuner-only"], env=cold_environment(scratch), cwd=scratch,
                              stdout=subprocess.PIPE, text=True, check=True)
    return json.loads(done.stdout.splitlines()[-1])


def bound(row: dict[str, Any]) -> tuple[int | None, int | None]:
    return row["max_threads"], row["min_blocks"]


def summarise(name: str, runs: list[Run]) -> float:
    seconds = statistics.median(run.seconds for run in runs)
    rows = runs[0].study["candidates"]
    print(f"{name}: median {seconds:.2f} s of {[round(run.seconds, 2) for run in runs]}; {len(rows)} rows, "
          f"{len({row['code_hash'] for row in rows})} codes; peak {max(run.tuner_mb for run in runs):.0f} MB")
    print("  verdicts:", [(run.study["verdict"]["kind"], *bound(run.study["verdict"])) for run in runs])
    print("  " + ", ".join(f"{phase} {statistics.median(run.phases[phase] for run in runs):.2f}" for phase in runs[0].phases))
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tune", default="tune", help="the tune executable")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--no-kernel-tuner", action="store_true")
    parser.add_argument("--kernel-tuner-only", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.kernel_tuner_only:
        return kernel_tuner_sweep()

    default = [run_tune(options.tune, []) for _ in range(options.repeats)]
    exhaustive = [run_tune(options.tune, ["--exhaustive"]) for _ in range(options.repeats)]
    seconds = {"default": summarise("default", default), "exhaustive": summarise("--exhaustive", exhaustive)}
    for quick, full in zip(default, exhaustive):
        # Both times come from the exhaustive run, so that no two runs' clocks are compared.
        times = {bound(row): row["time_ms"] for row in full.study["candidates"] if row["time_ms"]}
        chosen, best = bound(quick.study["verdict"]), min(times, key=times.__getitem__)
        print(f"the default's choice {chosen} is {times[chosen] / times[best] - 1:.2%} behind the exhaustive best {best}, {times[best]:.3f} ms")

    if options.no_kernel_tuner or not importlib.util.find_spec("kernel_tuner"):
        print("Kernel Tuner was not run.")
        return
    rival = run_kernel_tuner()
    print(f"Kernel Tuner {rival['version']}: {rival['seconds']:.1f} s for {rival['bounds']} bounds; best {rival['best']}")
    for name, own in seconds.items():
        print(f"  {name} is {rival['seconds'] / own:.1f} times faster")


if __name__ == "__main__":
    main()
