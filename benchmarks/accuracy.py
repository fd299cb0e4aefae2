"""One-voice accuracy beside the peers.

    python benchmarks/accuracy.py CORPUS runs/data --models voice nccf --sections scenes speech

runs/data is the output of prepare.py. Tune only with `--split dev`.
"""

import argparse
from pathlib import Path

from accuracy_precision import report_precision
from accuracy_scenes import report_scenes
from accuracy_speech import report_clean_speech, report_degraded_speech, report_quiet_passage, report_whisper
from peers import PEERS

import gmpitch

SECTIONS = {
    "scenes": report_scenes,
    "speech": report_clean_speech,
    "degraded": report_degraded_speech,
    "precision": report_precision,
    "whisper": report_whisper,
    "quiet": report_quiet_passage,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("data", type=Path)
    parser.add_argument("--split", choices=("dev", "test"), default="test")
    parser.add_argument("--models", nargs="*", default=["voice"], help="shipped names or model files")
    parser.add_argument("--sections", nargs="+", choices=SECTIONS, default=list(SECTIONS))
    parser.add_argument(
        "--peers",
        nargs="*",
        choices=PEERS,
        default=["RAPT", "Praat", "SwiftF0"],
        help="for the sections on speech; `scenes` always has SwiftF0 and Praat",
    )
    parser.add_argument("--cache", type=Path, help="a directory that keeps the scenes' audio and the peers' scores")
    arguments = parser.parse_args()
    models = {name: gmpitch.load(name) for name in arguments.models}
    for section in arguments.sections:
        SECTIONS[section](models, arguments)


if __name__ == "__main__":
    main()
