"""The whole benchmark, which also draws the README's chart: `make bench`. Each part also runs alone."""

import subprocess
import sys
import tempfile
from pathlib import Path

with tempfile.TemporaryDirectory() as nemo:
    # NeMo's dependencies clash with ours, so it has an environment of its own.
    subprocess.run(["uv", "venv", "--quiet", "--python", sys.executable, nemo], check=True)
    subprocess.run(["uv", "pip", "install", "--quiet", "--python", nemo, "nemoguardrails"], check=True)
    for part, *flags in (
        ("kafka", "--chart", "docs/speed.png"),
        ("release", "--against", "1a19d30"),
        ("redaction",),
        ("inputs", "--nemo", Path(nemo, "bin/python")),
        ("actions",),
        ("transports",),
        ("proxy",),
        ("kills",),
        ("floods",),
        ("worst_case",),
        ("interfaces",),
        ("scale",),
        ("gateways",),
        ("history",),
    ):
        print(f"\n== {part}", flush=True)
        subprocess.run([sys.executable, "-m", f"benchmarks.{part}", *flags], check=True)
