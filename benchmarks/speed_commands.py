"""The commands, each as a new process: wall time and peak resident memory."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import soundfile
import soxr
from report import print_table

from gmpitch.formats.manifests import read_recordings

# A child's peak memory starts at its parent's, so a small process is put between this one and the command.
_LAUNCHER = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1000)
"""
_SWIFTF0_SCRIPT = "import soundfile, sys, swift_f0; swift_f0.SwiftF0().detect(*soundfile.read(sys.argv[1]))"
_LONG_SAMPLE_RATE = 44100


def measure_python(*arguments, run_count=1, **variables):
    """Return the seconds and peak megabytes of the fastest run of `python arguments...`, with environment `variables`.

    Bytecode is cached, as it is after an ordinary installation.
    """
    command = [sys.executable, "-S", "-c", _LAUNCHER, sys.executable, *map(str, arguments)]
    bytecode_directory = os.path.join(tempfile.gettempdir(), "gmpitch-benchmark-bytecode")
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": bytecode_directory} | variables
    runs = []
    for _ in range(run_count):
        start = time.perf_counter()
        megabytes = float(subprocess.check_output(command, env=environment))
        runs.append((time.perf_counter() - start, megabytes))
    return min(runs)


def measure_command(*arguments, **options):
    """Return `measure_python` of `gmpitch arguments...`."""
    return measure_python("-m", "gmpitch", *arguments, **options)


def print_measurements(measurements):
    print_table(["Command", "Seconds", "Peak MB"], [[label, *values] for label, values in measurements.items()])


def benchmark_start_up(manifest):
    """One short recording in a new process, with and without compiled kernels in the cache."""
    audio = read_recordings(manifest)[0].audio
    with tempfile.TemporaryDirectory() as cache:
        measure_python("-c", "import gmpitch.runtime.kernel_compiler, scipy.linalg")  # caches their bytecode
        measurements = {
            "--help": measure_command("--help", run_count=3),
            "show nccf": measure_command("show", "nccf", run_count=3),
            "decode, first run after installing": measure_command("decode", audio, NUMBA_CACHE_DIR=cache),
            "decode, an utterance": measure_command("decode", audio, run_count=6, NUMBA_CACHE_DIR=cache),
            "the same with SwiftF0, in a script": measure_python("-c", _SWIFTF0_SCRIPT, audio, run_count=6),
            "decode -m nccf": measure_command("decode", audio, "-m", "nccf", run_count=4, NUMBA_CACHE_DIR=cache),
        }
    print_measurements(measurements)


def benchmark_commands(manifest):
    """The other commands, on the manifest and on tables of two sizes."""
    audio, recipe = read_recordings(manifest)[0].audio, "examples/appliances"
    with tempfile.TemporaryDirectory() as directory:
        table, model, plot = (Path(directory, name) for name in ("table.csv", "model.safetensors", "plot.png"))
        measurements = {
            "decode --plot": measure_command("decode", audio, "--plot", plot, run_count=2),
            "evaluate, the manifest": measure_command("evaluate", manifest, "--jobs", 1, run_count=2),
            "learn nccf, the manifest": measure_command("learn", "nccf", manifest, "-o", model),
        }
        for row_count in (1000, 200_000):
            commands = {
                "sample": [recipe, "--frames", row_count, "--hide", "fridge", "--hide", "heater", "-o", table],
                "decode": [table, "-m", recipe],
                "learn": [recipe, table, "-o", model],
            }
            for name, arguments in commands.items():
                measurements[f"{name}, {row_count:,} rows"] = measure_command(name, *arguments, run_count=2)
    print_measurements(measurements)


def benchmark_long_files(manifest):
    """Ten and a hundred minutes at 44.1 kHz, to see whether memory grows with the recording."""
    recordings = read_recordings(manifest)[:30]
    speech = np.concatenate([soxr.resample(*recording.read_samples(), _LONG_SAMPLE_RATE) for recording in recordings])
    models = "nccf", "voice"
    rows = {model: [model] for model in models}
    with tempfile.TemporaryDirectory() as directory:
        audio, output = Path(directory, "long.wav"), Path(directory, "long.csv")
        for model in models:
            measure_command("decode", recordings[0].audio, "-m", model)  # compiles the kernels
        for minute_count in (10, 100):
            with soundfile.SoundFile(audio, "w", _LONG_SAMPLE_RATE, 1) as file:
                for _ in range(minute_count):
                    file.write(np.resize(speech, 60 * _LONG_SAMPLE_RATE))
            for model in models:
                rows[model] += measure_command("decode", audio, "-m", model, "-o", output)
    print_table(["44.1 kHz", "10 minutes, s", "MB", "100 minutes, s", "MB"], rows.values())


def benchmark_jobs(manifest):
    """The recordings in the top-level directory of the manifest's first file, with one process and with two."""
    root = Path(manifest).parent
    corpus = root / read_recordings(manifest)[0].audio.relative_to(root).parts[0]
    seconds, contents = [], []
    with tempfile.TemporaryDirectory() as directory:
        for job_count in (1, 2):
            output = Path(directory, str(job_count))
            seconds.append(measure_command("decode", corpus, "-o", output, "--jobs", job_count)[0])
            contents.append([path.read_bytes() for path in sorted(output.rglob("*.csv"))])
    row = [len(contents[0]), *seconds, seconds[0] / seconds[1], contents[0] == contents[1]]
    print_table(["Files", "1 job, s", "2 jobs, s", "Ratio", "Same bytes"], [row])


SECTIONS = {
    "start-up": benchmark_start_up,
    "commands": benchmark_commands,
    "long": benchmark_long_files,
    "jobs": benchmark_jobs,
}
