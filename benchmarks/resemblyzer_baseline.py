"""Resemblyzer's speaker encoder on 1.2 s windows every 0.2 s, which labels the voiced frames of `voice`."""

from functools import cache

import numpy as np

import gmpitch

RATE, WINDOW_FRAMES, STEP_FRAMES = 16000, 120, 20
MIN_VOICED_SHARE = 0.2


@cache
def load_models():
    from resemblyzer import VoiceEncoder

    return VoiceEncoder("cpu", verbose=False), gmpitch.load("voice")


def embed_windows(samples):
    """Return the pitch track, and the centre frame and the embedding of each window that has enough voice."""
    import torch
    from resemblyzer.audio import normalize_volume, wav_to_mel_spectrogram

    encoder, tracker = load_models()
    f0, mel = tracker.track(samples, RATE).f0, wav_to_mel_spectrogram(normalize_volume(samples, -30))
    starts = np.arange(0, len(mel) - WINDOW_FRAMES + 1, STEP_FRAMES)
    starts = starts[[np.mean(f0[start : start + WINDOW_FRAMES] > 0) >= MIN_VOICED_SHARE for start in starts]]
    with torch.no_grad():
        embeddings = encoder(torch.tensor(np.array([mel[start : start + WINDOW_FRAMES] for start in starts])))
    return f0, starts + WINDOW_FRAMES // 2, embeddings.numpy()


def track_with_resemblyzer(samples, enrolments=None):
    """Return f0 shaped (frames, 2). The windows are divided by 2-means, or by the nearer of two enrolments."""
    from sklearn.cluster import KMeans

    f0, centres, embeddings = embed_windows(samples)
    if enrolments is None:
        labels = KMeans(2, n_init=10, random_state=0).fit_predict(embeddings)
    else:
        means = np.array([embed_windows(enrolment)[2].mean(axis=0) for enrolment in enrolments])
        labels = (embeddings @ (means / np.linalg.norm(means, axis=1, keepdims=True)).T).argmax(axis=1)
    nearest = np.searchsorted((centres[1:] + centres[:-1]) / 2, np.arange(len(f0)))
    return f0[:, None] * np.eye(2)[labels[nearest]]
