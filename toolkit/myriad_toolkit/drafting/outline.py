"""The steps that a sentence asks for, found by rules for English or by a model."""

import re
from functools import partial
from typing import Annotated, Literal

from pydantic import BaseModel, Field

from myriad import Client
from myriad.errors import InvalidInput, MyriadError

_MOST_STEPS = 6
_MOST_WORDS = 20

_pattern = partial(re.compile, flags=re.IGNORECASE)
IF = r"(?:if|when|whenever|unless)"
_DO_NOT = r"(?:do(?:es)?(?:n['’]?t| not)|never|no need to|nothing)"
_APPROVE = r"(?:approv(?:al|es|ed)|sign\w*[- ]?off)"
_CLASSIFY = "classif|categori[sz]|sort|label|tag|triage|route|rate|decide|detect|determin"
_EXTRACT = "extract|pull|pick(?=s? out)"
_WRITE = "answer|draft|explain|proofread|repl|respond|rewrit|suggest|summari[sz]|translat|writ"
_WORK = rf"(?:{_CLASSIFY}|{_EXTRACT}|{_WRITE})(?:y|ies|e|es|s)?\b"
_VERB = rf"(?:{_WORK}|(?:ask|get|have|let|need|require|wait)s?\b)"

# "A bot that", "For each line," and "Read a CV and" are not steps.
_OPENING = _pattern(
    r"^(?:(?:(?:build|create|make|i want|i need)(?: me)? )?an? (?:[\w-]+ ){1,3}?"
    r"(?:that|which|to) )?(?:for (?:each|every) line,? )?"
    rf"(?:(?:read|take|receive|look)s?(?: \S+){{1,4}}? (?:and |then )*(?={_VERB}))?"
)
_BETWEEN_CLAUSES = _pattern(
    rf"[;.,]? (?:and )?then,? |(?<!\be\.g|\bi\.e)[;.] |,? (?:and|but) (?={IF}\b)"
    rf"|(?:,? and|,? but|,) (?={_VERB} \S|{_DO_NOT}\b|{IF} [^,;.]*, "
    r"|(?:only )?(?:send|post|publish|save|no)s? [^,;.]*approv)"
)
_WORK_AND_APPROVAL = _pattern(
    rf"({_WORK}.*?),? ((?:after|once|with|without|for|before|subject to) "
    rf"(?:\S+ ){{0,3}}{_APPROVE}.*)"
)
_APPROVAL = _pattern(
    rf"\b{_APPROVE}(?<!approved)\b|\b(?:{IF}|once|after) .*approved|\bask me (?:before|first)\b"
    r"|\b(?:person|human|manager|someone|me) (?:to |has )?(?:approve|review|check)"
)
_PROHIBITION = _pattern(rf"(?:{_DO_NOT}|without|(?:with )?no)\b")
# "Never send it without approval" asks for one, unlike "never ask for approval".
NOT_WITHOUT_APPROVAL = _pattern(rf"{_DO_NOT}.*\b(?:without|until|unless|before)\b.*{_APPROVE}")
# Approval in some cases only. "If a manager approves" is the approval itself, and not a case.
SOME_CASES = _pattern(
    rf"\b(?:{IF}\b(?! (?:\S+ ){{0,3}}(?<!me )approve[sd]\b)|except|approval (?:only )?(?:for|on)\b"
    r"|(?:over|above|under|below|than) \W?\d)"
)
_CATEGORIES = _pattern(
    rf"(?:{_CLASSIFY}).*?(?:[:(]| (?:as|into|(?<!up )to|is|are)\b:?)([^()]+(?:,| or | and )[^()]+)"
)
_FIELDS = _pattern(rf"(?:{_EXTRACT})\w*(?: out)? (.+?)(?: (?:from|out of|in) .*)?$")
_BETWEEN_WORDS = _pattern(
    r"(?:^|[,/] *(?:and |or )?| and | or ) *(?:(?:the|an?|its|their|either|one of) (?!or |and ))?"
)
_DOCUMENTS = _pattern(
    r"\b(?:answer|question|repl|respond|search|look|ask|chat)(?!.*without).*\b(?:documents|docs|"
    r"documentation|faqs?|files|handbooks?|knowledge|manuals?|notes|pdfs|polic(?:y|ies)|wiki)\b"
)
_EACH_LINE = _pattern(r"\b(?:each|every|per) line\b|\bline by line\b")
_CONVERSATION = _pattern(r"\b(?:assistant|chat\w*|conversation\w*|remember\w*|tutor)\b")

_INSTRUCTIONS = """\
Turn the description of an app into its steps, as JSON. Add no step that it does not ask for.
- write: produce text, such as a reply, a summary or a translation.
- answer_from_documents: search the user's documents, and answer from them.
- classify: choose one of the categories in `words`.
- extract: fill in the fields in `words`.
- ask_approval: a person must approve the result."""
_EXAMPLES = (
    "Label reviews as happy or unhappy, then write a thank-you note",
    "A chatbot that answers questions from our wiki",
    "Extract the city and date from each line",
    "Draft a press release and wait for approval",
)


class Step(BaseModel, frozen=True, extra="forbid"):
    action: Literal["write", "answer_from_documents", "classify", "extract", "ask_approval"]
    instruction: str
    # The categories of `classify`, or the fields of `extract`.
    words: Annotated[tuple[str, ...], Field(max_length=_MOST_WORDS)]


class Outline(BaseModel, frozen=True, extra="forbid"):
    steps: Annotated[tuple[Step, ...], Field(min_length=1, max_length=_MOST_STEPS)]
    for_each_line: bool
    is_conversation: bool


def outline_by_rules(sentence: str) -> Outline:
    steps, riders = list[Step](), ""
    for clause in _clauses(_OPENING.sub("", sentence)):
        is_prohibition = _PROHIBITION.match(clause)
        if _APPROVAL.search(clause) or NOT_WITHOUT_APPROVAL.search(clause):
            if (
                not is_prohibition
                or NOT_WITHOUT_APPROVAL.search(clause)
                or SOME_CASES.search(clause)
            ):
                steps.append(Step(action="ask_approval", instruction=clause, words=()))
        elif is_prohibition or re.match(rf"(?i){IF} (?!.*\b{_VERB})", clause):
            riders += f"; {clause}"  # Such as "never give advice", or "if unsure, say so".
        else:
            steps.append(_step(clause))
    if len(steps) > _MOST_STEPS:
        raise InvalidInput(f"This has {len(steps)} steps. Describe at most {_MOST_STEPS}.")
    for at, step in enumerate(steps):
        if step.action != "ask_approval":
            steps[at] = step.model_copy(update={"instruction": step.instruction + riders})
    return Outline(
        steps=tuple(steps) or (Step(action="write", instruction=sentence, words=()),),
        for_each_line=bool(_EACH_LINE.search(sentence)),
        is_conversation=bool(_CONVERSATION.search(sentence)),
    )


def outline_by_model(sentence: str, client: Client, model: str) -> Outline:
    messages = [{"role": "system", "content": _INSTRUCTIONS}]
    for example in _EXAMPLES:
        answer = outline_by_rules(example).model_dump_json()
        messages += [{"role": "user", "content": example}, {"role": "assistant", "content": answer}]
    messages.append({"role": "user", "content": sentence})
    reply = client.chat(model, messages, schema=Outline, temperature=0, max_tokens=600)
    if reply.ran_out_thinking:
        reply = client.chat(model, messages, schema=Outline, temperature=0)
    if not isinstance(reply.parsed, Outline):
        raise MyriadError(f"{model} gave no outline. Try a larger model, or none.", "BAD_ANSWER")
    # A small model says yes to this for any sentence, which would split every input into lines.
    return reply.parsed.model_copy(update={"for_each_line": bool(_EACH_LINE.search(sentence))})


def _clauses(text: str) -> list[str]:
    clauses: list[str] = []
    for clause in filter(None, (each.strip(" .,;") for each in _BETWEEN_CLAUSES.split(text))):
        if clauses and re.fullmatch(rf"(?i){IF} (?!.*approv)[^,]*", clauses[-1]):
            clauses[-1] += f", {clause}"  # A condition stays with what follows it.
        else:
            both = _WORK_AND_APPROVAL.fullmatch(clause)
            clauses += both.groups() if both else [clause]
    return clauses


def _step(clause: str) -> Step:
    # "Classifies" becomes "classify".
    clause = re.sub(rf"(?i)^(?={_VERB})(\w+?)(ie)?s\b", lambda m: m[1] + "y" * bool(m[2]), clause)
    if found := _CATEGORIES.match(clause) or _FIELDS.match(clause):
        listed = (word.strip(" \"'") for word in _BETWEEN_WORDS.split(found[1]))
        words = tuple(filter(None, listed))[:_MOST_WORDS]
        is_fields = found.re is _FIELDS
        return Step(action="extract" if is_fields else "classify", instruction=clause, words=words)
    if _DOCUMENTS.search(clause):
        return Step(action="answer_from_documents", instruction=clause, words=())
    return Step(action="write", instruction=clause, words=())
