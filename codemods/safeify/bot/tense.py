"""Words a fix as done. A finding says what to do; a pull request tells what was done."""

from __future__ import annotations

import re

_IRREGULAR = {
    "bind": "bound",
    "drop": "dropped",
    "give": "gave",
    "have": "had",
    "hold": "held",
    "keep": "kept",
    "leave": "left",
    "make": "made",
    "send": "sent",
    "take": "took",
    "tell": "told",
    "wrap": "wrapped",
    "write": "wrote",
}
# Only the verbs that describe a fix, so that advice to the reader stays advice.
_REGULAR = (
    *("add", "call", "close", "compare", "create", "define", "extend", "guard", "hand", "hoist"),
    *("import", "mend", "move", "name", "open", "pass", "raise", "remove", "rename", "reopen"),
    *("repeat", "replace", "restore", "return", "store", "test", "turn", "use"),
)
_PAST = _IRREGULAR | {verb: verb.removesuffix("e") + "ed" for verb in _REGULAR}
_CODE_OR_FIRST_WORD = re.compile(r"`[^`]*`|(?:^|(?<=\. )|(?<=, )(?:and )?)(?P<word>[A-Za-z]+)(?= )")


def as_done(remedy: str) -> str:
    """`remedy`, with the verb that opens each of its clauses in the past tense."""

    def past(match: re.Match[str]) -> str:
        word = match["word"] or ""
        done = _PAST.get(word.lower())
        if not done:
            return match[0]
        return match[0].removesuffix(word) + (done.capitalize() if word.istitle() else done)

    return _CODE_OR_FIRST_WORD.sub(past, remedy)
