"""Parsing of the tables that commands print. Nothing here imports gmpitch."""

import csv
import io

import numpy as np


def parse_rows(text):
    return list(csv.DictReader(io.StringIO(text)))


def parse_column(text, name):
    return np.array([float(row[name]) for row in parse_rows(text)])
