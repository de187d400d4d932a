"""Every limit on a search, each with its reason.

A limit holds for one question. None depends on the size of the project, or on what earlier
questions cost, and a search that meets one says that its answer is incomplete.
"""

# --- Evaluation: what an expression can be ---

# The failed tests of an `elif` chain that a later branch remembers. Without the rest, fewer
# branches are ruled out.
TESTS_IN_A_CHAIN = 4

# Calls that are matched to their own returns. Deeper ones share one answer, which loses nothing
# but precision.
CALL_DEPTH = 4
