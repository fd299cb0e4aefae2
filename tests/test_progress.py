"""Progress reports."""

import gmpitch


def test_each_item_is_reported_after_it_is_processed():
    events = []

    class RecordingProgress(gmpitch.Progress):
        def update(self, task, done, total, status=""):
            events.append((task, done, total))

    for item in RecordingProgress().iterate("Reading", ["a", "b"]):
        events.append(item)
    assert events == [("Reading", 0, 2), "a", ("Reading", 1, 2), "b", ("Reading", 2, 2)]
