"""The fixed sizes of the sensor."""

ROWS, COLS = 192, 256
SPADS_PER_SIDE = 3
SEGMENT_COLS = 16
BAND_ROWS = 6  # pixel rows that one laser channel lights and one roll reads
MAX_BINS = 672
MAX_COUNT = 4095  # a bin has 12 bits
WINDOW_BINS = 12  # bins that the chip sends for each echo
WINDOW_LEAD_BINS = 6  # of which this many come before the peak
RANGE_M_PER_NS = 0.149896229  # half the speed of light
