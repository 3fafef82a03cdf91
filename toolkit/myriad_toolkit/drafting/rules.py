"""Outlines an English sentence by its verbs. What no rule knows becomes a model's instructions."""

import re
from itertools import pairwise

from myriad_toolkit.drafting.outline import MOST_STEPS, MOST_WORDS, Outline, Step


def _pattern(text: str) -> re.Pattern[str]:
    return re.compile(text, re.IGNORECASE)


_CLASSIFY = r"(?:classif|categori[sz]|sort|label|tag|triage|route|rate|decide|detect|determin)"
_EXTRACT = r"(?:extract|pull|pick(?=s? out))"
_WRITE = r"(?:answer|draft|explain|proofread|repl|respond|rewrit|suggest|summari[sz]|translat|writ)"
_ASK = r"(?:ask|get|have|let|need|requir|wait)"
_VERB = rf"(?:{_CLASSIFY}|{_EXTRACT}|{_WRITE}|{_ASK})(?:y|ies|e|es|s)?\b"

_OPENING = _pattern(
    r"^(?:(?:build|create|make|i (?:want|need))(?: me)? )?an? (?:[\w-]+ ){1,3}?(?:that|which|to) "
)
_BETWEEN_STEPS = _pattern(
    rf"[;.,]? +(?:and )?then,? +|(?<!\be\.g|\bi\.e)[;.] +|(?:,? and|,) +(?={_VERB} +\S)"
    r"|,? +and +(?=(?:if|when)\b[^.;]*\bapprov)"
    r"|,? +(?=(?:after|once|with|for|before|subject to) +(?:\S+ +){0,3}(?:approv|sign[- ]?off))"
)
_APPROVAL = _pattern(
    r"\bapproval\b|\bsign[- ]?off\b|\bapproves\b|\b(?:person|human|manager|someone|me) +"
    r"(?:to +|has +)?(?:approve|review|check)|^ask me (?:before|first)\b"
)
# What leads up to an approval or names the input, and is no step of its own.
_BEFORE_APPROVAL = _pattern(r"(?:ask|hold|pause|send|submit|wait)s?(?: +\S+){0,3}")
_TAKING_INPUT = _pattern(r"(?:read|take|receive|look)s?(?: at)?(?: +\S+){1,3}")
_DOCUMENTS = _pattern(
    r"\b(?:answer|question|repl|respond|search|look|ask|chat)\w*\b.*\b(?:documents|docs|"
    r"documentation|faqs?|files|handbooks?|knowledge|manuals?|notes|pdfs|polic(?:y|ies)|wiki)\b"
)
_CATEGORIES = _pattern(
    rf"^{_CLASSIFY}\w*\b.*?(?:[:(]| (?:as|into|(?<!up )to|is|are)\b:?) *"
    r"([^()]+(?:,| or | and )[^()]+)"
)
_FIELDS = _pattern(rf"^{_EXTRACT}\w*(?: out)? +(.+?)(?: +(?:from|out of|in) .*)?$")
_BETWEEN_WORDS = _pattern(r" *[,/] *(?:(?:and|or) +)?| +(?:and|or) +")
_ARTICLE = _pattern(r"^(?:the|an?|its|their|either|one of) +")
_EACH_LINE = _pattern(
    r"^for (?:each|every) line\b,? *|\b(?:each|every|per) line\b|\bline by line\b"
)
_THIRD_PERSON = _pattern(rf"^(?={_VERB})(\w+?)(ies|s)\b")
_CONVERSATION = _pattern(r"\b(?:assistant|chat\w*|conversation\w*|remember\w*|tutor)\b")


def outline_by_rules(sentence: str) -> Outline:
    opening = _OPENING.match(sentence) or _EACH_LINE.match(sentence)
    clauses = _BETWEEN_STEPS.split(sentence[opening.end() if opening else 0 :], MOST_STEPS - 1)
    steps = [_step(clause.strip(" .,")) for clause in clauses if clause.strip(" .,")]
    steps = [one for one, then in pairwise(steps) if not _leads_up(one, then)] + steps[-1:]
    return Outline(
        steps=tuple(steps) or (_step(sentence),),
        for_each_line=bool(_EACH_LINE.search(sentence)),
        is_conversation=bool(_CONVERSATION.search(sentence)),
    )


def _leads_up(step: Step, following: Step) -> bool:
    if following.action == "ask_approval":
        return bool(_BEFORE_APPROVAL.fullmatch(step.instruction))
    return step.action == "write" and bool(_TAKING_INPUT.fullmatch(step.instruction))


def _step(clause: str) -> Step:
    clause = _THIRD_PERSON.sub(lambda verb: verb[1] + "y" * (verb[2] == "ies"), clause)
    if found := _CATEGORIES.match(clause):
        return Step(action="classify", instruction=clause, words=_words(found[1]))
    if found := _FIELDS.match(clause):
        return Step(action="extract", instruction=clause, words=_words(found[1]))
    if _APPROVAL.search(clause):
        return Step(action="ask_approval", instruction=clause, words=())
    if _DOCUMENTS.search(clause):
        return Step(action="answer_from_documents", instruction=clause, words=())
    return Step(action="write", instruction=clause, words=())


def _words(listed: str) -> tuple[str, ...]:
    words = (_ARTICLE.sub("", word.strip(" \"'")) for word in _BETWEEN_WORDS.split(listed))
    return tuple(filter(None, words))[:MOST_WORDS]
