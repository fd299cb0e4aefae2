description: two talkers that it has never heard; a chain for the lower voice and one for the upper, then speaker assignment

audio: {rate: 8000}

features:
  clean: {type: bandpass, low: 30}
  long: {type: spectrogram, input: clean, window: 0.064, padding: 1.25, floor: 1e-5, every: 2}
  phases: {type: phase_spectrogram, input: clean, window: 0.064, padding: 1.25, fmax: 2500, every: 2}
  short: {type: spectrogram, input: clean, window: 0.032, padding: 1.25, floor: 1e-5}
  low: {type: bandpass, low: 50, high: 1000}
  periodicity: {type: nccf, input: low, grid: lower, window: 0.016}
  power: {type: power, input: low}
  near: {type: level, input: power, before: 1.0, after: 1.0}
  far: {type: level, input: power, before: 8.0, after: 3.0}
  loudness: {type: loudness, input: power, level: near}
  faintness: {type: loudness, input: power, level: far}

variables:
  lower:                        # The lower of two voices, or the only one
    states: &grid {grid: octaves, fmin: 52, fmax: 509, per_octave: 24}
    parents: [lower(-1)]
    cpd: {type: table, smoothing: 0.1}
  upper:
    states: *grid
    parents: [upper(-1)]
    cpd: {type: table, smoothing: 0.1}
  sound:
    feature: [long, short, periodicity, loudness, faintness, phases]
    parents: [lower, upper]
    cpd:
      type: neural
      prior_exponent: 0.1
      weight: 12
      network:
        type: duet
        spectra:
          long: [0.5, 1, 1.5, 2, 2.5, 3, 3.5, 4, 4.5, 5, 5.5, 6, 6.5, 7, 7.5, 8, 8.5, 9, 10, 11, 12]
          short: [0.5, 1, 1.5, 2, 2.5, 3, 3.5, 4, 4.5, 5, 6, 7]
        scores: [periodicity]
        channels: 32
        coarse_channels: 32
        frame_channels: 64
        dilations: [1, 3, 8]
        pooling: {size: 64, channel_size: 16, dilations: [1, 2, 3, 5], channels: 128, speaker_classes: 3400}
        phase: {feature: phases, fmax: 2500}

track: {read: mean, voiceprint_weight: 0.7, posterior_floor: 1e-35}

speakers:                       # One element for each voice of each frame. EM adapts it to each recording.
  variables:
    talker:                     # The talkers' shares are learned, so a dominant talker is not divided evenly.
      states: 2
      cpd: {type: table, probs: [0.5, 0.5], smoothing: 1, weight: 0.075}
    contour:                    # A talker's pitch is smooth, and the two voices of a frame are different talkers.
      feature: contour
      parents: [talker(-1), talker]
      cpd: {type: virtual}
    voiceprint:                 # From a few frames: it separates overlapping voices.
      feature: voiceprint
      parents: [talker]
      cpd: {type: speaker, max_similarity: 0.92, enrolled: false, count_weight: 0.5}
    pooled:                     # From about a second
      feature: pooled
      parents: [talker]
      cpd: {type: speaker, max_similarity: 0.8, weight: 0.16}
    channel:                    # The talker's microphone and position, which change between and within recordings
      feature: channel
      parents: [talker]
      cpd: {type: speaker, max_similarity: 0.92, weight: 0.47, enrolled: false, count_weight: 0}
    covariates:
      feature: [pitch, time, overlap, weight]
      cpd: {type: input}
    phase_at_pitch:             # The waveform's shape. Like `channel`, it changes when one talker moves.
      feature: raw_phase
      parents: [talker, covariates]
      cpd: {type: speaker_regression, weight: 4, overlap_weight: 2.5, count_weight: 0}
    voiceprint_at_pitch:
      feature: raw_voiceprint
      parents: [talker, covariates]
      cpd: {type: speaker_regression, weight: 0.1, overlap_weight: 0.7}
    turns:
      feature: turns
      parents: [talker]
      cpd: {type: virtual, weight: 5}
  contour: {edge_cost: 8, jump_cost: 8, switch_cost: 5.5, switch_slope: 8.5, min_switch_cost: 0.8, pause_cost: 1.2}
  faint_voices: {power: power}
  solo_weight: 0.2
  overlap_weight: 0.9
  overlap_context: 2
  min_overlap: 0.52
  count_contour_weight: 3
  second_talker_cost: 21
  second_talker_growth: 8
  second_talker_rate: 0.5
  overlap_bonus: 125
  enrolled_talker_cost: 0
  enrolment_seconds: 3

train:
  labels: voice
  neural: {steps: 30000, batch: 8, frames: 512, reuse: 2, optimiser: muon, rate: 0.003, decay: 0.06}
  fine_tuning: {steps: 4400, batch: 4, reuse: 1, rate: 0.0015, decay: 0.03}
  seconds: 5.12
  examples: 100
  dev_examples: 120
  kinds: {speech: 1, laryngograph: 0.12}
  mix:
    ratio: [-8, 8]
    stagger: 0.6
    alone: 0.08
    alike: 0.45
    conversation: {speeds: [0.86, 1, 1.16], simultaneous: 0.45, room: 0.5}
  vary:
    intonation: {chance: 0.35, semitones: 2.2}               # Pitch varies more in conversation than in read speech.
    singing: {chance: 0.05, pitch: [55, 500], steady: 0.6}  # Without held notes, a steady vowel passes for a motor.
    equaliser: {chance: 0.55, roughness: 4, slope: 1.5}     # Each talker's own, or the recordings are learned by heart.
    telephone: {type: band, chance: 0.05, low: [150, 420], high: [3000, 3800]}
  augment:
    noise: {chance: 0.35, snr: [4, 28]}
    scene: {room: 0, background: 0.06, sources: {ambience: 1}, snr: [[6, 25]]}
    babble: {chance: 0.04, snr: [10, 25]}
    no_voice: {chance: 0.01}
    # A steady note at 100 or 120 Hz is hum only where a much louder voice is within the context of the level.
    hum_in_pause: {type: hum, chance: 0.015, snr: [22, 60], pause: [1, 2.6], rectified: 0.5}
    hum_alone: {type: hum, chance: 0.015, snr: [22, 60], pause: [2, 6], rectified: 0}
    floor: {type: noise, chance: 0.4, snr: [22, 50]}
    hum: {chance: 0.06, snr: [22, 55]}
    equaliser: {chance: 0.3, roughness: 5, slope: 2.5}
    telephone: {type: band, chance: 0.12, low: [150, 420], high: [3000, 3800]}
    clipping: {chance: 0.02}
    level: {chance: 0.04, drop: [5, 38]}

tune:
  variables.sound.cpd.weight: [1, 14]
  variables.*er.cpd.offsets.unvoiced: [-9, 3]
