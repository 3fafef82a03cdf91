"""Conditions and prohibitions in a clause of English."""

import re
from collections.abc import Sequence

DO_NOT = r"(?:do(?:es)?(?:n['’]?t| not)|never|no need to)"
IF = r"(?:if|when|whenever|unless)"

# "Never send it without approval" asks for one, unlike "never ask for approval".
ONLY_ONCE_APPROVED = re.compile(
    rf"\b(?:{DO_NOT}|nothing)\b.*\b(?:without|until|unless|before)\b.*(?:approv|sign\w*[- ]?off)",
    re.IGNORECASE,
)
# This is the approval itself, and no condition for asking.
_IF_APPROVED = re.compile(
    rf"\b{IF} (?:(?:(?:an?|the|my) )?\w+(?: has| have| is)? )?approve[sd]?\b", re.IGNORECASE
)
_CONDITION = re.compile(rf"\b{IF}\b[^,;]*", re.IGNORECASE)
_RESTRICTION = re.compile(
    rf"\b(?:{IF}|except|(?:over|above|under|below|than) \W?\d|approval (?:only )?(?:for|on))",
    re.IGNORECASE,
)
_NEGATION = re.compile(
    r"\b(?:not|no|never|unless|except|without|all but|dont)\b|n['’]t\b", re.IGNORECASE
)
# In "the billing manager", a category's word describes who approves, and not what.
_APPROVER = re.compile(
    r"\b\w+ (?:team|desk|department|manager|lead|head|owner|officer|staff|agent)s?\b", re.IGNORECASE
)
_MORE_THAN_A_CATEGORY = re.compile(r"\d|\b(?:and|than|otherwise|else)\b", re.IGNORECASE)


def is_restricted(approval: str) -> bool:
    """Whether the clause asks for approval in some cases only."""
    return bool(_RESTRICTION.search(_IF_APPROVED.sub("", approval)))


def condition_in(clause: str) -> str:
    found = _CONDITION.search(clause)
    return found[0] if found and not _MORE_THAN_A_CATEGORY.search(clause) else ""


def on_category(condition: str, block: str, categories: Sequence[str]) -> str | None:
    """The condition as a template's, if it only names some of the categories."""
    plain = [each for each in categories if re.fullmatch(r"\w[\w -]*\w", each)]
    named, rest = set(), _APPROVER.sub("", condition)
    # The longest first, so that `not urgent` is neither `urgent` nor a negation.
    for each in sorted(plain, key=len, reverse=True):
        rest, found = re.subn(rf"\b{each.rstrip('s')}s?\b", "", rest, flags=re.IGNORECASE)
        named |= {each} if found else set()
    if not named or _MORE_THAN_A_CATEGORY.search(condition):
        return None
    is_negated = len(_NEGATION.findall(rest)) % 2 and not ONLY_ONCE_APPROVED.search(condition)
    return f"{block} {'not in' if is_negated else 'in'} {sorted(named, key=plain.index)}"
