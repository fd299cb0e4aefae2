description: the dominant voice or solo instrument, in noise, music and rooms; the first paper's graph, a neural emission

audio: {rate: 8000, dc_offset: first_sample}

features:
  clean: {type: bandpass, low: 25, high: 1200}
  long: {type: spectrogram, input: clean, window: 0.128, floor: 1e-7, every: 2}
  medium: {type: spectrogram, input: clean, window: 0.064, padding: 1.25, floor: 1e-7, every: 2}
  short: {type: spectrogram, input: clean, window: 0.032, floor: 1e-7}
  periodicity: {type: nccf, input: clean, grid: pitch, window: 0.012}
  power: {type: power, input: clean}
  near: {type: level, input: power, before: 1.0, after: 0.3, recovery: 0.1}
  far: {type: level, input: power, before: 8.0, after: 3.0}
  loudness: {type: loudness, input: power, level: near}
  faintness: {type: loudness, input: power, level: far}

variables:
  pitch:
    states: {grid: octaves, fmin: 32.5, fmax: 2020, per_octave: 24}
    cpd: {type: table, smoothing: 1, weight: 0, offsets: {unvoiced: 0}}
  change:
    states: 292
    parents: [pitch(-1), pitch]
    cpd: {type: deterministic, function: pitch_step}
  dummy:
    states: 2
    observed: 1
    parents: [change]
    cpd: {type: share, smoothing: 1, weight: 0.3}
  sound:
    feature: [long, medium, short, periodicity, loudness, faintness]
    parents: [pitch]
    cpd:
      type: neural
      prior_exponent: 0
      network:
        type: harmonic
        spectra:
          long: [0.5, 1, 1.5, 2, 2.5, 3, 4, 5, 6]
          medium: [0.5, 1, 1.5, 2, 2.5, 3, 3.5, 4, 5, 6, 7, 8, 9, 10]
          short: [1, 1.5, 2, 2.5, 3, 4, 5]
        decimated: [long, medium, loudness]
        scores: [periodicity]
        broadcast: [loudness]
        coarse_channels: 48
        frame_channels: 64
        separable: true
        dilations: [1]
        half_rate_dilations: [1, 2, 4, 8]
        ahead: 18
        recurrent_units: 128

track: {read: mean, refine: {tolerance: 15}, lag: 0.03}

train:
  labels: voice
  neural: {steps: 28000, batch: 4, frames: 320, optimiser: muon, rate: 0.003, decay: 0.04}
  fine_tuning: {steps: 1500, rate: 0.0003}
  seconds: 6.4
  fill: true
  examples: 600
  dev_examples: 300
  objective: {F1: 1, FFE: 0.5, missed: 0.5}
  kinds: {laryngograph: 2.1, speech: 4.3, singing: 1.7, instrument: 1.9}
  vary:
    melody: {kinds: [instrument], chance: 0.85}
    intonation: {kinds: [speech, laryngograph], chance: 0.12, semitones: 1.5, seconds: 0.5}
    glides: {type: intonation, kinds: [singing], chance: 0.45, semitones: 2, seconds: 0.7}  # Most are long tones.
    speed: {chance: 0.8, factor: [0.7, 1.45], keep_length: true}
    child: {type: speed, kinds: [laryngograph], chance: 0.06, factor: [1.3, 2.2], keep_length: true}
    whisper: {kinds: [speech], chance: 0.04}
    singing: {chance: 0.1, pitch: [32.5, 2020], steady: 0.35}
    fluctuation: {chance: 0.15}
    pause: {chance: 0.2, seconds: [0.5, 4]}
    equaliser: {chance: 0.4, roughness: 4, slope: 2}
  augment:
    scene: {room: 0.48, background: 0.62, sources: {noise: 0.9, ambience: 1, talker: 1.2, music: 1.3}, min_talker_snr: -3}
    babble: {chance: 0.06, snr: [2, 15], talkers: [3, 12]}
    no_voice: {chance: 0.02}
    # A steady note at 100 or 120 Hz is hum only where a much louder voice is within the reach of the level.
    hum_in_pause: {type: hum, chance: 0.02, snr: [20, 60], pause: [1, 2.6], rectified: 0.5}
    hum_alone: {type: hum, chance: 0.02, snr: [18, 60], pause: [2, 6], rectified: 0}
    floor: {type: noise, chance: 0.35, snr: [25, 55]}
    hum: {chance: 0.05, snr: [15, 55]}
    equaliser: {chance: 0.3, roughness: 5, slope: 2.5}
    telephone: {type: band, chance: 0.08, low: [200, 420], high: [3000, 3700]}
    band: {chance: 0.03, low: [60, 600], high: [1200, 3900]}
    microphone: {chance: 0.25}
    clipping: {chance: 0.03}
    level: {chance: 0.07, drop: [5, 40]}

tune:
  variables.dummy.cpd.weight: [0, 1.2]
  variables.pitch.cpd.offsets.unvoiced: [-3, 1]
  track.refine.tolerance: [4, 40]
