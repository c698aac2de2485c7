"""Limits that several parts share. docs/limits.md says what happens past each."""

MAX_RECORD_BYTES = 16 * 1024 * 1024
MAX_NESTING = 100
MAX_NAME_LENGTH = 256
MAX_CLASSES = 25_000
MAX_TOP_K = 100
MAX_MODELS = 200
MAX_SLICE_VALUES = 2_500
MAX_SLICES = 10_000
# Models, classes and slice values that are idle for longer do not count towards the limits above.
IDLE_DAYS = 30
# Idle ones still take memory, so all that are kept may come to this many times each limit.
MAX_TIMES_LIMIT_KEPT = 5
# Slices × classes for which a model keeps per-class score histograms.
MAX_SLICE_HISTOGRAMS = 25_000
MAX_FEATURES = 200  # of one model, that explanations use
MIN_ROWS_TO_NAME = 20  # sampled rows that must share a field's value before it is kept or shown
MAX_SAMPLE_BYTES = 16 * 2**20  # of one model's sampled rows
MAX_SAMPLES_BYTES = 48 * 2**20  # of all models' together
MAX_PERIODS = 20_000
MAX_WINDOW_ROWS = 10_000_000
MAX_WEIGHT = 1e100
MAX_SECONDS_AHEAD = 300.0
