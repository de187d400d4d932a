"""Every limit on a search, each with its reason.

A limit holds for one question, or for the questions about one start of workers. None depends on
time or on the size of the project, and a search that meets one says that its answer is incomplete.
"""

# --- Budgets, in questions: one is a name, attribute, call or parameter that is worked out ---

# Followed far enough, nearly any value leads through the whole project, while real routes are
# narrow. So until a search forks, each step into another function earns what a plain call costs,
# and a chain of up to this many calls is followed to its end on any budget.
STEP = 10
STRAIGHT_STEPS = 2_000
QUESTION = 1_000  # what a rule asks about one expression
CALLEE = 120  # what one call or operator runs: a call graph asks this of thousands
CALLERS = 4_000  # the calls of one function
BOUNDARY = 2_000  # whether a call starts workers, and what it gives them
ATTRIBUTE = 2_000  # one attribute of an object that a boundary sends
ASSUMED_ATTRIBUTE = 400  # the same where only its users send it: libraries have hundreds
TESTED_ATTRIBUTE = 150  # where only a test does, which mostly makes its own objects
# What is saved to a file or sent back from a worker. It is mostly bulk data, and a hazard there
# fails on every platform, so it seldom lasts.
BULK_DATA = 200
PICKLABLE_ATTRIBUTE = 60  # where nothing sends it, so only what its own class makes counts
# Those five are halved for each guess on the route, and for each object that it passes through.
# Where no more attributes and classes than this were left unfinished, they get a second look.
SECOND_LOOKS = 20
SECOND_LOOK = 10_000  # for all of them together
CONSTANT = 60  # whether something is a constant, which is plain at once or not at all
STRUCTURE = 300  # one class's bases, or one name in a module
RECEIVER = 500  # what one call is made on
UNLIKELY_RECEIVER = 30  # the same for `x.map()` or `x.put()`, in a file with no sign of a pool
# Lets a search that has run out finish with the function that it is in.
OVERDRAFT = 30
# What it costs to look into a file.
FILE = 4
# An answer that was cut short is worked out again for a search with this many times the budget.
RETRY = 5
# Each of this many first steps into other functions leaves a tenth of the budget behind.
THRIFTY_STEPS = 8

# --- Evaluation: past these, an answer is marked as incomplete ---

# The files that are searched for a name though nothing ties them to its class, nearest first.
UNRELATED_FILES = 12
# The subclasses that `self` stands for. Among more, it says nothing about any one of them.
SUBCLASSES = 40
SUBCLASSES_AT_A_BOUNDARY = 200  # the same, in the method that starts workers
# The functions whose results are worked out for one call.
CALLEES = 120
# The functions that one call may be of, if what they store into its arguments is to count.
MUTATING_CALLEES = 3
# The functions that are followed up or down from one function, to tell when it runs.
CALL_GRAPH = 150
# The containers, and library objects that hold others, that are looked into for one attribute.
# It is halved as the budgets are, down to `VALUES`.
CONTAINERS_OF_AN_ATTRIBUTE = 300
# One lock or handle that is found under more names than this, in more classes than this, is taken
# to have come out of a table by a key that was lost.
NAMES_OF_A_RESOURCE = 8
HOLDERS_OF_A_RESOURCE = 3
# The further routes of a value that are used to tell which code runs before it is sent.
OTHER_ROUTES = 8

# --- Evaluation: past these, an answer is coarser, and still complete ---

# The failed tests of an `elif` chain that a later branch remembers.
TESTS_IN_A_CHAIN = 4
# Calls that are matched to their own returns. Deeper ones share one answer.
CALL_DEPTH = 4
# The callers of a boundary's function that are kept apart, each with its own number of workers.
CONTEXTS = 16
# The same further up, where a helper hands on the flag that picks threads or processes.
CONTEXTS_OF_A_SWITCH = 64
# The instances of a class that are told apart by where they are made. One stands for the rest.
INSTANCES = 24
# The constants, and the containers, that one answer keeps apart.
VALUES = 24
# The arguments of a partial of a partial. With more, it is one that a loop wraps in itself.
PARTIAL_ARGUMENTS = 60
# Characters in a string, items in a display, terms in a sum, and parts in a library's name. What
# is longer is data, unless it holds a name or a call.
STRING_LENGTH = 120
DISPLAY_LENGTH = 64
SUM_LENGTH = 12
NAME_LENGTH = 6

# --- Guesses: past these no guess is made, and the value stays unknown ---

# An attribute's name is a clue to its object's class only while it is rare.
GUESS_FILES = 60
GUESS_CLASSES = 60
GUESS_FAMILIES = 3
# A module with more classes and functions is no table to pick from, unless most are of one kind.
GUESS_MEMBERS = 30
# From this many calls of a constructor, or classes at one call, picking one is a further guess.
CROWD = 10

# --- Routes: past these, a route is dropped and listed as not examined ---

# The guesses that a route may rest on. Fork hides a fault as a worker starts, so running code has
# such routes. The others fail on every platform, and reading has more often gone astray.
GUESSES_AT_START = 3
GUESSES_FOR_A_TASK = 3
GUESSES_ELSEWHERE = 1
# The same for a task in a package, whose users would have met its fault. Branches count too.
CHANCES_IN_A_PACKAGE = 1

# --- The semantic model: what rules ask ---

# Functions that one search of the call graph enters. A worker of a large framework runs hundreds.
FUNCTIONS_BELOW = 1500
FUNCTIONS_ABOVE = 400
# The searches for one start of workers that may meet a limit, each at great cost. Its other globals
# and settings are then followed only where they are named, and up through this many functions.
CUT_SEARCHES_OF_A_LAUNCH = 4
FUNCTIONS_NEARBY = 25
# After this many, no further globals are examined for those workers.
CUT_SEARCHES_AT_MOST = 12
# Expressions through which one value is followed.
STEPS_OF_A_VALUE = 3000
# Files in which one value is looked for, over all the attributes that it is stored in.
FILES_OF_A_VALUE = 300
# The accesses to one of those attributes, on any object but `self`. Each object must be resolved.
ACCESSES_OF_A_NAME = 500
# The mentions of a global that no statement binds, such as an extension module's constant. With
# more, each is followed only in the code where it stands. With more files, a few are searched.
MENTIONS_OF_UNBOUND = 50
# The calls to which a function's result is followed back. More mark a general-purpose helper.
CALLS_OF_A_RESULT = 200
# Expressions that one value is traced back to.
ORIGINS_OF_A_VALUE = 600
# Attributes and items, one inside the other, that are told apart. Deeper ones count as the fourth.
KEYS_OF_A_PART = 4
# Files that are parsed to look for one attribute, one global, or the uses of one special method or
# property. Only files that have the name, or know the class, count.
FILES_FOR_AN_ATTRIBUTE = 300
# Files around a class that are searched for a `vars()` or a `setattr` of its instances.
FILES_FOR_A_NAMESPACE = 40
FILES_FOR_A_GLOBAL = 300
FILES_FOR_AN_OPERATOR = 100
FILES_FOR_A_PROPERTY = 100
# The nearest files, which are searched even where there are too many for a complete answer.
FILES_AMONG_TOO_MANY = 20
# Calls that copy, of one kind. Each is followed through all that its argument holds.
COPYING_CALLS = 200
# The project's modules that an import loads, which are read to see if it may go under a guard.
MODULES_OF_A_GUARDED_IMPORT = 40

# --- Rules that run one method on stand-ins for its values ---

# Calls, one inside the other, from a `__getattr__` or an exception's constructor.
CALLS_OF_A_METHOD = 12
# Nodes in the expression that stands for one argument of an exception.
NODES_OF_A_TERM = 400

# --- Rewriting ---

# Checking a rewrite holds several syntax trees of the file, and a tree of dense data takes 200
# times the memory of its text.
CHARACTERS_TO_REWRITE = 5_000_000
