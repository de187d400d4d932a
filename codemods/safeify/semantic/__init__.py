"""The semantic model: everything that a rule may ask about the project's code."""
