"""Why an engine would refuse to start a model in a layout, whatever the memory."""

from myriad_hwsim.inference.load import ServingLayout, ServingLoad
from myriad_hwsim.models import ModelShape


def serving_layout_problem(load: ServingLoad, layout: ServingLayout) -> str | None:
    """Why the load's engine could not run the model this way, whatever the memory."""
    shape = load.shape
    if layout.pp > shape.layers:
        return f"pp is {layout.pp}, but the model has only {shape.layers} layers"
    problem = grouping_problem(shape, layout) or _experts_problem(load, layout)
    if problem := problem or _engine_problem(load, layout):
        return problem
    if shape.experts and layout.attention_dp is None:
        return None  # Where the heads cannot be split, each chip attends on its own.
    return head_split_problem(load, layout.tp // (layout.attention_dp or 1))


def context_problem(load: ServingLoad) -> str | None:
    tokens, most = load.input_tokens + load.output_tokens, load.shape.context_tokens
    if not most or tokens <= most:
        return None
    return (
        f"input_tokens and output_tokens add up to {tokens:,}, "
        f"but the context of {load.shape.name} is {most:,} tokens"
    )


def grouping_problem(shape: ModelShape, layout: ServingLayout) -> str | None:
    """The problems that leave nothing to time, since the groups cannot even be formed."""
    for name, groups in (("ep", layout.ep), ("attention_dp", layout.attention_dp or 1)):
        if groups > 1 and not shape.experts:
            return f"{name} is {groups}, but the model has no experts"
        if layout.tp % groups:
            return f"{name} is {groups}, which does not divide a stage's {layout.tp} chips (tp)"
    return None


def head_split_problem(load: ServingLoad, ways: int) -> str | None:
    """For all that an attention group splits: its heads, and the MLPs that every token visits."""
    shape = load.shape
    if shape.heads % ways:
        return f"{shape.heads} attention heads cannot be split over {ways} chips"
    if shape.kv_heads % ways and ways % shape.kv_heads:
        return f"{shape.kv_heads} KV heads can be neither split nor copied over {ways} chips"
    if shape.recurrent and shape.recurrent.heads % ways:
        return f"{shape.recurrent.heads} recurrent heads cannot be split over {ways} chips"
    widths = {"the MLP": shape.mlp_width}
    if not (shape.quantization and shape.quantization.wide_attention):
        widths["attention"] = shape.heads * shape.value_dim
        widths["the shared expert"] = shape.experts.shared_width if shape.experts else 0
    problems = (_width_problem(load, part, width, ways) for part, width in widths.items())
    return next(filter(None, problems), None)


def _experts_problem(load: ServingLoad, layout: ServingLayout) -> str | None:
    if not (experts := load.shape.experts):
        return None
    if layout.ep > experts.count:
        return f"ep is {layout.ep}, but the model has only {experts.count} experts"
    return _width_problem(load, "an expert", experts.width, layout.tp // layout.ep)


def _width_problem(load: ServingLoad, part: str, width: int, ways: int) -> str | None:
    if width % ways:
        return f"{part} is {width:,} wide, which cannot be split over {ways} chips"
    stored = load.shape.quantization
    if ways > 1 and stored and stored.precision == load.precision and width // ways % stored.block:
        return (
            f"{part} split over {ways} chips is {width // ways:,} wide, "
            f"which cuts the checkpoint's blocks of {stored.block}"
        )
    return None


def _engine_problem(load: ServingLoad, layout: ServingLayout) -> str | None:
    engine, experts, tp, ep = load.engine, load.shape.experts, layout.tp, layout.ep
    if 1 < ep < tp and not engine.splits_grouped_experts:
        return f"ep is {ep}, but {engine.title} takes only 1 or all of a stage's {tp} chips (tp)"
    if experts and experts.count % ep and not engine.uneven_experts:
        return f"ep is {ep}, but {engine.title} needs it to divide the {experts.count} experts"
    if 1 < (layout.attention_dp or 1) < tp and not engine.splits_grouped_attention:
        return f"attention_dp is {layout.attention_dp}, but {engine.title} takes only 1 or tp"
    if load.draft_tokens and layout.pp > 1 and not engine.speculates_in_pipeline:
        return f"pp is {layout.pp}, but {engine.title} has no speculative decoding in a pipeline"
    return None
