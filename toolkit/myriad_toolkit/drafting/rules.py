"""Outlines an English sentence by its verbs. What no rule knows becomes a model's instructions."""

import re
from collections.abc import Iterator

from myriad.errors import InvalidInput
from myriad_toolkit.drafting.conditions import DO_NOT, IF, ONLY_ONCE_APPROVED, is_restricted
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
    rf"([;.,]? +(?:and )?then,? +|(?<!\be\.g|\bi\.e)[;.] +|(?:,? and|,) +(?={_VERB} +\S)"
    r"|,? +(?:and|but) +(?=(?:only +)?(?:send|post|publish|save)s?\b[^,;.]*approv)"
    rf"|,? +(?:and|but) +(?={IF}\b)|, +(?={IF}\b[^,;.]*, )"
    r"|,? +(?=(?:after|once|with|for|before|subject to) +(?:\S+ +){0,3}(?:approv|sign[- ]?off)))"
)
_PROHIBITION = _pattern(
    rf"(?:^|[,;.]? +(?:and|but) +|[,;.] +)({DO_NOT} .*?)(?=[,;.](?: |$)|,? (?:and )?then |$)"
    r"|[,;.]? +((?:without|with no|no) +(?:\S+ +){0,3}(?:approval|sign[- ]?off)[^,;.]*"
    r"|without (?:using|searching)[^,;.]*)"
)
_APPROVAL = _pattern(
    r"\bapproval\b|\bsign[- ]?off\b|\bapproves\b|\b(?:person|human|manager|someone|me) +"
    r"(?:to +|has +)?(?:approve|review|check)|\bask me (?:before|first)\b"
)
# What leads up to an approval or names the input, and is no step of its own.
_BEFORE_APPROVAL = _pattern(rf"(?:{IF} .* )?(?:ask|hold|pause|send|submit|wait)s?(?: +\S+){{0,3}}")
_BARE_CONDITION = _pattern(rf"{IF} [^,]*")
# "If you don't know, say so" tells the step before it how to write.
_RIDER = _pattern(rf"{IF} (?!.*(?:\b{_VERB}|approv|sign[- ]?off|review|check))")
_WRITING = ("write", "answer_from_documents")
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
    steps, prohibitions = list[Step](), list[str]()
    # The pattern's two groups are prohibitions, whose verbs would otherwise be taken for steps.
    for index, part in enumerate(_PROHIBITION.split(sentence[opening.end() if opening else 0 :])):
        if not part:
            continue
        if index % 3 == 0:
            for clause in _clauses(part):
                is_rider = steps and steps[-1].action in _WRITING and _RIDER.match(clause)
                steps.append(_told_too(steps.pop(), [clause]) if is_rider else _step(clause))
        elif ONLY_ONCE_APPROVED.search(part) or (_APPROVAL.search(part) and is_restricted(part)):
            steps.append(Step(action="ask_approval", instruction=part, words=()))
        elif not _APPROVAL.search(part):
            prohibitions.append(part)
    steps = [step for step in steps[:-1] if not _names_input(step)] + steps[-1:]
    if len(steps) > MOST_STEPS:
        raise InvalidInput(f"This has {len(steps)} steps. Describe at most {MOST_STEPS}.")
    return Outline(
        steps=tuple(_told_too(step, prohibitions) for step in steps)
        or (Step(action="write", instruction=sentence, words=()),),
        for_each_line=bool(_EACH_LINE.search(sentence)),
        is_conversation=bool(_CONVERSATION.search(sentence)),
    )


def _clauses(text: str) -> Iterator[str]:
    """A condition stays with what follows it, as "wait" does with "for approval"."""
    clause, *rest = _BETWEEN_STEPS.split(text)
    for gap, following in zip(rest[::2], rest[1::2], strict=True):
        if (_BARE_CONDITION.fullmatch(clause) and not _APPROVAL.search(clause)) or (
            _BEFORE_APPROVAL.fullmatch(clause) and _APPROVAL.search(following)
        ):
            clause += gap + following
        else:
            yield from filter(None, [clause.strip(" .,;")])
            clause = following
    yield from filter(None, [clause.strip(" .,;")])


def _names_input(step: Step) -> bool:
    return step.action == "write" and bool(_TAKING_INPUT.fullmatch(step.instruction))


def _told_too(step: Step, clauses: list[str]) -> Step:
    if step.action == "ask_approval":
        return step
    return step.model_copy(update={"instruction": "; ".join([step.instruction, *clauses])})


def _step(clause: str) -> Step:
    clause = _THIRD_PERSON.sub(lambda verb: verb[1] + "y" * (verb[2] == "ies"), clause)
    if found := _CATEGORIES.match(clause):
        return Step(action="classify", instruction=clause, words=_words(found[1]))
    if found := _FIELDS.match(clause):
        return Step(action="extract", instruction=clause, words=_words(found[1]))
    if _APPROVAL.search(clause) or ONLY_ONCE_APPROVED.search(clause):
        return Step(action="ask_approval", instruction=clause, words=())
    if _DOCUMENTS.search(clause):
        return Step(action="answer_from_documents", instruction=clause, words=())
    return Step(action="write", instruction=clause, words=())


def _words(listed: str) -> tuple[str, ...]:
    words = (_ARTICLE.sub("", word.strip(" \"'")) for word in _BETWEEN_WORDS.split(listed))
    return tuple(filter(None, words))[:MOST_WORDS]
