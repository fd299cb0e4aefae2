"""A track's notes as a MIDI file and as a table."""

import io

from gmpitch.formats.tables import format_table
from gmpitch.pitch.scales import convert_midi_to_hz
from gmpitch.pitch.track import Track

_TICKS_PER_BEAT, _MICROSECONDS_PER_BEAT = 500, 500_000  # 120 beats a minute, and a tick a millisecond
_VELOCITY = 80
_A4_MIDI, _MAX_MIDI = 69, 127
_TABLE_COLUMNS = ("start", "end", "name", "cents", "midi", "f0", "tuning")


def serialise_midi(track: Track) -> bytes:
    """Return the notes of a one-talker `track` as a standard MIDI file. A text event gives the tuning."""
    import mido

    notes = track.segment_notes()
    messages = [mido.MetaMessage("set_tempo", tempo=_MICROSECONDS_PER_BEAT)]
    if notes:
        concert_pitch = convert_midi_to_hz(_A4_MIDI + notes[0].tuning / 100)
        messages.append(mido.MetaMessage("text", text=f"A4 = {concert_pitch:.1f} Hz"))
    previous_tick = 0
    for note in notes:
        number = min(max(note.midi_number, 0), _MAX_MIDI)
        for kind, seconds in (("note_on", note.start), ("note_off", note.end)):
            tick = max(mido.second2tick(seconds, _TICKS_PER_BEAT, _MICROSECONDS_PER_BEAT), previous_tick)
            messages.append(mido.Message(kind, note=number, velocity=_VELOCITY, time=tick - previous_tick))
            previous_tick = tick
    buffer = io.BytesIO()
    mido.MidiFile(type=0, ticks_per_beat=_TICKS_PER_BEAT, tracks=[mido.MidiTrack(messages)]).save(file=buffer)
    return buffer.getvalue()


def serialise_note_table(track: Track) -> bytes:
    """Return the notes of a one-talker `track` as CSV. `cents` and `tuning` are in cents, and `f0` in Hz."""
    rows = [
        (note.start, note.end, note.name, round(note.cents), round(note.midi, 2), round(note.f0, 2), round(note.tuning))
        for note in track.segment_notes()
    ]
    return format_table(_TABLE_COLUMNS, rows).encode()
