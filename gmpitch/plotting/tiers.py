"""TextGrid tiers beneath a track."""

from collections.abc import Sequence
from typing import Any

from gmpitch.formats.textgrids import Interval, Tier
from gmpitch.plotting.figures import escape_text

TIER_HEIGHT_INCHES = 0.3
_MAX_LABEL_COUNT = 200  # More labels than this overlap at any printable size.


def draw_tiers(axes: Any, tiers: Sequence[Tier], time_range: tuple[float, float]) -> Any:
    """Draw `tiers` over `time_range`, in seconds, in space taken from the bottom of `axes`. Return the tiers' axes."""
    from mpl_toolkits.axes_grid1 import make_axes_locatable

    height = TIER_HEIGHT_INCHES * len(tiers)
    tier_axes = make_axes_locatable(axes).append_axes("bottom", size=height, pad=0, sharex=axes)
    axes.tick_params(labelbottom=False, bottom=False)
    start, end = time_range
    for row, tier in enumerate(tiers):
        visible = [entry for entry in tier.intervals if entry.end >= start and entry.start <= end]
        tier_axes.axhline(row, color="black", linewidth=0.8)
        boundaries = sorted({time for entry in visible for time in (entry.start, entry.end)})
        tier_axes.vlines(boundaries, row, row + (0.2 if tier.is_point_tier else 1), color="black", linewidth=0.8)
        labelled = [entry for entry in visible if entry.label.strip()]
        for entry in labelled if len(labelled) <= _MAX_LABEL_COUNT else ():
            _draw_label(tier_axes, entry, row + (0.6 if tier.is_point_tier else 0.5), time_range)
    tier_axes.set_yticks([row + 0.5 for row in range(len(tiers))], [escape_text(tier.name) for tier in tiers])
    tier_axes.tick_params(left=False)
    tier_axes.set(ylim=(len(tiers), 0))
    return tier_axes


def _draw_label(axes: Any, entry: Interval, height: float, time_range: tuple[float, float]) -> None:
    start, end = max(entry.start, time_range[0]), min(entry.end, time_range[1])
    only_touches_range = start == end and entry.start < entry.end
    if not only_touches_range:
        label = escape_text(" ".join(entry.label.split()))
        axes.text((start + end) / 2, height, label, ha="center", va="center", clip_on=True)
