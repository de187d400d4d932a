"""Notebooks for tests, saved as each editor saves them."""

import json
import textwrap


def document(*cells, language="python"):
    """A cell is the source of a code cell, or a whole cell as a dict."""
    return {
        "cells": [
            {"id": f"cell-{number}"} | (cell if isinstance(cell, dict) else code(cell))
            for number, cell in enumerate(cells, 1)
        ],
        "metadata": {
            "kernelspec": {"display_name": "Kernel", "language": language, "name": "python3"},
            "language_info": {"name": language},
        },
        "nbformat": 4,
        "nbformat_minor": 5,
    }


def code(source, **fields):
    lines = textwrap.dedent(source).strip("\n").splitlines(keepends=True)
    empty = {"cell_type": "code", "execution_count": None, "metadata": {}, "outputs": []}
    return empty | {"source": lines} | fields


def markdown(text):
    return {"cell_type": "markdown", "metadata": {}, "source": [text]}


def jupyter(saved):
    return (json.dumps(saved, indent=1, sort_keys=True, ensure_ascii=False) + "\n").encode()


def notebook(*cells, **options):
    return jupyter(document(*cells, **options))


def sources(raw):
    return ["".join(cell["source"]) for cell in json.loads(raw)["cells"]]
