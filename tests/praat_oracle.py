"""Praat itself, through parselmouth, as the reference for Praat's files. Nothing here imports gmpitch."""

from pathlib import Path

import parselmouth
from parselmouth.praat import call


def read_with_praat(path):
    return parselmouth.read(str(Path(path).resolve()))


def save_with_praat(praat_object, path, form="text"):
    call(praat_object, f"Save as {form} file", str(Path(path).resolve()))
    return Path(path)


def create_textgrid(end, tiers, start=0):
    """`tiers` maps each name to a list of (start, end, label) intervals, or of (time, label) points."""
    grid = call("Create TextGrid", start, end, "placeholder", "")
    for tier_number, (name, entries) in enumerate(tiers.items(), 2):
        if len(entries[0]) == 2:
            call(grid, "Insert point tier", tier_number, name)
            for time, label in entries:
                call(grid, "Insert point", tier_number, time, label)
            continue
        call(grid, "Insert interval tier", tier_number, name)
        for time in {time for entry in entries for time in entry[:2]} - {start, end}:
            call(grid, "Insert boundary", tier_number, time)
        for interval_start, interval_end, label in entries:
            interval_number = call(grid, "Get interval at time", tier_number, (interval_start + interval_end) / 2)
            call(grid, "Set interval text", tier_number, interval_number, label)
    call(grid, "Remove tier", 1)
    return grid


def list_tiers(grid):
    """Return each tier as (name, [(start, end, label), ...], is_point_tier), as Praat reports it."""
    tiers = []
    for tier_number in range(1, call(grid, "Get number of tiers") + 1):
        is_point_tier = not call(grid, "Is interval tier", tier_number)
        if is_point_tier:
            count = call(grid, "Get number of points", tier_number)
            queries = ("Get time of point", "Get time of point", "Get label of point")
        else:
            count = call(grid, "Get number of intervals", tier_number)
            queries = ("Get start time of interval", "Get end time of interval", "Get label of interval")
        entries = [tuple(call(grid, query, tier_number, index + 1) for query in queries) for index in range(count)]
        tiers.append((call(grid, "Get tier name", tier_number), entries, is_point_tier))
    return tiers
