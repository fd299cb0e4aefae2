"""How well `review` finds a tracker's errors, and how often a Pitch file's candidates can correct them.

python benchmarks/accuracy_corrections.py MANIFEST [MODEL ...]
"""

import argparse
from collections import defaultdict

import numpy as np
from report import print_table

import gmpitch
from gmpitch.formats.manifests import read_recordings
from gmpitch.pitch.metrics import get_correct_frame_mask

CANDIDATE_TOLERANCE = 0.05
COLUMNS = ["Model, percent", "Frames listed", "Gross errors listed", "Voicing errors listed", "Gross errors with a fix"]


def score_model(name, manifest):
    model, spans = gmpitch.load(name), defaultdict(list)
    for file, _, _, start, end, *_ in gmpitch.review(model, manifest, retrack=True).rows:
        spans[file].append((start, end))
    masks = []
    for recording in read_recordings(manifest):
        reference = gmpitch.read_track(recording.references[0])
        track, truth = model.track(recording.audio, candidates=True).resample(reference.times), reference.f0
        starts, ends = np.reshape(spans[recording.name.as_posix()], (-1, 2)).T
        is_listed = ((track.times[:, None] >= starts) & (track.times[:, None] <= ends)).any(axis=1)
        is_voicing_error = ((truth > 0) != track.voiced) & ~np.isnan(truth)
        is_gross_error = (truth > 0) & track.voiced & ~get_correct_frame_mask(track.f0, truth)
        has_fix = (abs(track.candidates[:, :, 0] - truth[:, None]) <= CANDIDATE_TOLERANCE * truth[:, None]).any(axis=1)
        masks.append([is_listed, is_gross_error, is_voicing_error, has_fix])
    is_listed, is_gross_error, is_voicing_error, has_fix = np.concatenate(masks, axis=1)
    selections = (is_listed, is_listed[is_gross_error], is_listed[is_voicing_error], has_fix[is_gross_error])
    return [name, *(100 * selection.mean() for selection in selections)]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("manifest")
    parser.add_argument("models", nargs="*", default=["voice", "nccf"])
    arguments = parser.parse_args()
    print_table(COLUMNS, [score_model(name, arguments.manifest) for name in arguments.models])


if __name__ == "__main__":
    main()
