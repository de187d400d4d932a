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

# --- The semantic model: what rules ask ---

# Functions that one search of the call graph enters. A worker of a large framework runs hundreds.
FUNCTIONS_BELOW = 1500
FUNCTIONS_ABOVE = 400
# Expressions through which one value is followed.
STEPS_OF_A_VALUE = 3000
# Expressions that one value is traced back to.
ORIGINS_OF_A_VALUE = 600
# Attributes and items, one inside the other, that are told apart. Deeper ones count as the fourth.
KEYS_OF_A_PART = 4
# Files that are parsed to look for one attribute, one global, or the uses of one special method.
# Only files that have the name, or know the class, count.
FILES_FOR_AN_ATTRIBUTE = 300
FILES_FOR_A_GLOBAL = 300
FILES_FOR_AN_OPERATOR = 100

# --- Rules that run one method on stand-ins for its values ---

# Calls, one inside the other, from a `__getattr__` or an exception's constructor.
CALLS_OF_A_METHOD = 12
# Nodes in the expression that stands for one argument of an exception.
NODES_OF_A_TERM = 400

# --- Rewriting ---

# Checking a rewrite holds several syntax trees of the file, and a tree of dense data takes 200
# times the memory of its text.
CHARACTERS_TO_REWRITE = 5_000_000
