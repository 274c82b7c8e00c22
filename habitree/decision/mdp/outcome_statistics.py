"""The columns of `TransitionModel.statistics`, which has a row for each outcome of each state-action pair.

WEIGHT is proportional to the outcome's probability. REWARD and SQUARED_REWARD are means over SAMPLE_COUNT samples.
ABSENCE_SCORE belongs to `detect_change`, and is not stored.
"""

WEIGHT, REWARD, SAMPLE_COUNT, SQUARED_REWARD, ABSENCE_SCORE = range(COLUMN_COUNT := 5)
