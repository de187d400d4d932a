"""Shows a Jupyter notebook to the rest of safeify as a script, and writes edits back into it."""
