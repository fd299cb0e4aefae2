"""Time every feature on one core, beside its fastest peer or a stated baseline.

    python benchmarks/speed.py MANIFEST [SECTION ...]

MANIFEST lists short utterances that have references. Run it on an idle machine.
"""

import argparse

import speed_commands
import speed_fits
import speed_networks
import speed_phonetics
import speed_synthesis
import speed_tables
import speed_talkers
import speed_tracking
from threadpoolctl import threadpool_limits

SECTIONS = (
    speed_tracking.SECTIONS
    | speed_talkers.SECTIONS
    | speed_synthesis.SECTIONS
    | speed_phonetics.SECTIONS
    | speed_networks.SECTIONS
    | speed_fits.SECTIONS
    | speed_tables.SECTIONS
    | speed_commands.SECTIONS
)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("manifest")
    parser.add_argument("sections", nargs="*", help=f"any of: {', '.join(SECTIONS)} (default: all)")
    arguments = parser.parse_args()
    with threadpool_limits(1):
        for name in arguments.sections or SECTIONS:
            print(f"## {name}\n", flush=True)
            SECTIONS[name](arguments.manifest)


if __name__ == "__main__":
    main()
