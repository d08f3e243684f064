"""The thresholds that several steps of the rule share.

Those of a value that fits and of a gap are in ``numerics/robust.py``.
"""

FEWEST_TIED = 3  # rows that agree; two can be chance
FEWEST_ROWS = 10  # to judge a level, a tail or a repeated record by; fewer are judged one by one
SPIKE = 0.05  # of the rows; so many on one value are no chance, and can move a fit
SLIGHT = 0.1  # a sum of hat values, or a change in a log scale, that moves no weight to speak of
MOST_STEPS = 20  # of any iteration; about five are usual
