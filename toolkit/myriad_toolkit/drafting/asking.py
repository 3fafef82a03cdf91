"""Has a model outline a sentence."""

from myriad import Client
from myriad.errors import MyriadError
from myriad_toolkit.drafting.outline import Outline
from myriad_toolkit.drafting.rules import outline_by_rules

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


def outline_by_model(sentence: str, client: Client, model: str) -> Outline:
    messages = [{"role": "system", "content": _INSTRUCTIONS}]
    for example in _EXAMPLES:
        messages.append({"role": "user", "content": example})
        messages.append(
            {"role": "assistant", "content": outline_by_rules(example).model_dump_json()}
        )
    messages.append({"role": "user", "content": sentence})
    reply = client.chat(model, messages, schema=Outline, temperature=0, max_tokens=600)
    if reply.ran_out_thinking:
        reply = client.chat(model, messages, schema=Outline, temperature=0)
    if not isinstance(reply.parsed, Outline):
        raise MyriadError(f"{model} gave no outline. Try a larger model, or none.", "BAD_ANSWER")
    # A small model says yes to this for any sentence, which would cut every input into lines.
    for_each_line = outline_by_rules(sentence).for_each_line
    return reply.parsed.model_copy(update={"for_each_line": for_each_line})
