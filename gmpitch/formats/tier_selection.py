"""Which tiers of a TextGrid are measured, whose speech each describes, and which tiers give its context."""

import re
import unicodedata
from collections.abc import Sequence
from itertools import permutations
from typing import NamedTuple

import numpy as np

from gmpitch.errors import Error, format_unknown_name
from gmpitch.formats.textgrids import TextGrid, Tier
from gmpitch.pitch.speakers.turns import Turn
from gmpitch.pitch.track import Track

# The Montreal Forced Aligner names the tiers of a file with several speakers like this.
_SPEAKER_TIER_NAME = re.compile(r"(?P<speaker>.+) - (?P<name>words|phones)")


class TierGroup(NamedTuple):
    """The `tiers` that describe one speaker. `speaker` is empty unless the tiers' names identify one."""

    speaker: str
    tiers: list[Tier]


def normalise_text(text: str) -> str:
    """Return `text` as it is compared: in Unicode's composed form, without surrounding white space."""
    return unicodedata.normalize("NFC", text).strip()


def find_tiers(grid: TextGrid, names: Sequence[str]) -> list[Tier]:
    """Return the tiers of `grid` that have these `names`, in that order. "phones" also matches "SPEAKER - phones".

    Raises:
        Error: A name matches no tier.
    """
    return list({id(tier): tier for name in names for tier in _find_tiers_named(grid, name)}.values())


def select_tiers(grid: TextGrid, names: Sequence[str], column_count: int) -> list[Tier]:
    """Return `find_tiers(grid, names)`, or the default tiers for a track with `column_count` columns.

    Without `names`, the grid must have exactly `column_count` interval tiers, or that many point tiers and no others.

    Raises:
        Error: A name matches no tier, or `names` is empty and the choice is ambiguous.
    """
    if names:
        return find_tiers(grid, names)
    tiers = [tier for tier in grid.tiers if not tier.is_point_tier] or grid.tiers
    if len(tiers) != column_count:
        raise Error(f"it has {len(tiers)} tiers; choose one with `tier=`: {', '.join(tier.name for tier in tiers)}")
    return tiers


def find_context_tier(grid: TextGrid, name: str, measured_tier: Tier) -> Tier:
    """Return the tier of `grid` called `name`. Of several, it is that of the same speaker as `measured_tier`.

    Without speakers in the names, the nth tier called `name` belongs to the nth that is named like `measured_tier`.
    """
    candidates, speaker = _find_tiers_named(grid, name), _parse_tier_name(measured_tier)[0]
    candidates = [tier for tier in candidates if _parse_tier_name(tier)[0] in (speaker, "")] or candidates
    same_name_tiers = [tier for tier in grid.tiers if tier.name == measured_tier.name]
    if len(candidates) == 1:
        return candidates[0]
    if len(candidates) != len(same_name_tiers):
        raise Error(f"{len(candidates)} tiers match the context {name!r} of {measured_tier.name!r}; expected one")
    return next(candidate for candidate, tier in zip(candidates, same_name_tiers, strict=True) if tier is measured_tier)


def group_tiers_by_speaker(tiers: Sequence[Tier], column_count: int) -> list[TierGroup]:
    """Group `tiers` by the speakers in their names or, for a track with several columns, by their order.

    Args:
        tiers: The selected tiers.
        column_count: The number of channels or talkers in the track. Above 1, it is the number of groups.

    Raises:
        Error: The tiers cannot be divided into `column_count` groups.
    """
    speakers = [_parse_tier_name(tier)[0] for tier in tiers]
    groups = [
        TierGroup(speaker, [tier for tier, owner in zip(tiers, speakers, strict=True) if owner == speaker])
        for speaker in dict.fromkeys(speakers)
    ]
    if column_count == 1 or (all(speakers) and len(groups) == column_count):
        return groups
    group_size, remainder = divmod(len(tiers), column_count)
    if remainder or any(speakers):
        raise Error(
            f"found the tiers {', '.join(tier.name for tier in tiers)} for {column_count} channels or talkers; "
            "expected a `tier=` for each, in their order"
        )
    return [TierGroup("", list(tiers[start : start + group_size])) for start in range(0, len(tiers), group_size)]


def get_labelled_frame_mask(tiers: Sequence[Tier], times: np.ndarray) -> np.ndarray:
    """Return which of the increasing `times`, in seconds, lie in a labelled interval of any of `tiers`."""
    spans = [(start, end) for tier in tiers for start, end, label in tier.intervals if label.strip()]
    starts, ends = np.sort(np.reshape(spans, (-1, 2)), axis=0).T
    return np.searchsorted(starts, times, "right") > np.searchsorted(ends, times, "right")


def name_groups(groups: Sequence[TierGroup]) -> list[str]:
    """Name each of `groups` after its speaker or its first tier, or by number if those names are not distinct."""
    names = [group.speaker or normalise_text(group.tiers[0].name) for group in groups]
    return names if len(set(names)) == len(names) else [str(index + 1) for index in range(len(names))]


def convert_groups_to_turns(groups: Sequence[TierGroup]) -> list[Turn]:
    """Return the labelled intervals of `groups` as turns of the speakers that `name_groups` gives."""
    return [
        Turn(start, end, name)
        for name, group in zip(name_groups(groups), groups, strict=True)
        for tier in group.tiers
        for start, end, label in tier.intervals
        if end > start and label.strip()
    ]


def match_talkers_to_groups(talkers: Sequence[Track], groups: Sequence[TierGroup]) -> Sequence[Track]:
    """Return `talkers` in the order in which most of their voiced frames lie in the labelled intervals of `groups`."""

    def count_labelled_voiced_frames(order: Sequence[Track]) -> int:
        pairs = zip(order, groups, strict=True)
        return sum(get_labelled_frame_mask(group.tiers, track.times[track.voiced]).sum() for track, group in pairs)

    return max(permutations(talkers), key=count_labelled_voiced_frames)


def _parse_tier_name(tier: Tier) -> tuple[str, str]:
    """Return the speaker in the tier's name, which may be empty, and the rest of the name."""
    name = normalise_text(tier.name)
    match = _SPEAKER_TIER_NAME.fullmatch(name)
    return (match["speaker"], match["name"]) if match else ("", name)


def _find_tiers_named(grid: TextGrid, name: str) -> list[Tier]:
    tiers = [tier for tier in grid.tiers if normalise_text(tier.name) == normalise_text(name)]
    tiers = tiers or [tier for tier in grid.tiers if _parse_tier_name(tier)[1] == name]
    if not tiers:
        raise Error(format_unknown_name("tier", name, [tier.name for tier in grid.tiers]))
    return tiers
