"""Timing, and Markdown tables."""

import time
import tracemalloc


def print_table(header, rows):
    """Print a Markdown table. Floats get two decimals below 100, and None is a blank cell."""

    def format_cell(value):
        if isinstance(value, float):
            return f"{value:,.2f}" if abs(value) < 100 else f"{value:,.0f}"
        return "" if value is None else str(value)

    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(format_cell, row)) + " |")
    print(flush=True)


def measure_best_seconds(calls, budget=1.0):
    """The fastest time of each call, after one to warm up. They take turns, so that all see the same system load."""
    best, spent = dict.fromkeys(calls, float("inf")), dict.fromkeys(calls, 0.0)
    for turn in range(200):
        for name, call in calls.items():
            if turn < 2 or spent[name] < budget / len(calls):
                start = time.perf_counter()
                call()
                seconds = time.perf_counter() - start
                best[name], spent[name] = min(best[name], seconds), spent[name] + (seconds if turn > 0 else 0)
    return best


def measure_peak_megabytes(call):
    """The most memory that Python and numpy hold during a call, beyond what they held before."""
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6
