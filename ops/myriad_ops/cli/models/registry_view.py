"""Models and data sets, as people read them."""

import time
from collections.abc import Sequence
from typing import TYPE_CHECKING

from myriad.units import format_bytes, format_duration
from myriad_ops.cli.output import print_fields, print_table

if TYPE_CHECKING:
    from myriad.registry import DatasetVersion, ModelVersion, Version

_MOST_LABELS_SHOWN = 20
_DATASET_FORMS = {
    "messages": "chat messages",
    "completion": "prompt and completion",
    "label": "text and label",
    "preference": "chosen and rejected",
}


def print_models(versions: Sequence["ModelVersion"]) -> None:
    print_table(
        ["model", "aliases", "tenant", "task", "form", ">parameters", ">size", "from", ">age"],
        (
            [
                *(v.reference, ", ".join(v.aliases), v.tenant, v.task, v.form),
                *(_parameters(v), _size(v), _origin(v), _age(v)),
            ]
            for v in versions
        ),
    )


def print_model(version: "ModelVersion") -> None:
    tuning = version.tuning
    print_fields(
        [
            ("model", version.reference),
            ("aliases", ", ".join(version.aliases)),
            ("task", version.task),
            ("form", version.form),
            ("base", version.base),
            ("architecture", version.architecture),
            ("parameters", _parameters(version)),
            ("context", version.context_tokens and f"{version.context_tokens:,} tokens"),
            ("size", _size(version)),
            ("from", _origin(version)),
            ("commit", version.hub_commit),
            *(
                (name, f"{value:.4g}")
                for name, value in sorted(tuning.metrics.items() if tuning else ())
            ),
            *(
                (
                    f"on {it.data}",
                    f"{it.figure} by {it.judge or it.metric}, over {it.rows:,} rows"
                    + (f", on {it.engine}" if it.engine else ""),
                )
                for it in version.evaluations
            ),
            ("added", _added(version)),
        ]
    )


def print_datasets(versions: Sequence["DatasetVersion"]) -> None:
    print_table(
        ["data set", "aliases", "tenant", "form", ">rows", ">labels", ">age"],
        (
            [
                *(v.reference, ", ".join(v.aliases), v.tenant, _DATASET_FORMS[v.form]),
                *(f"{v.rows:,}", len(v.labels) or None, _age(v)),
            ]
            for v in versions
        ),
    )


def print_dataset(version: "DatasetVersion") -> None:
    file, more = version.files[0], len(version.labels) - _MOST_LABELS_SHOWN
    labels = ", ".join(version.labels[:_MOST_LABELS_SHOWN])
    print_fields(
        [
            ("data set", version.reference),
            ("aliases", ", ".join(version.aliases)),
            ("form", _DATASET_FORMS[version.form]),
            ("rows", f"{version.rows:,}"),
            ("labels", f"{labels} and {more} more" if more > 0 else labels),
            ("model-labelled by", ", ".join(version.labelled_by)),
            ("unused columns", ", ".join(version.unused_columns)),
            ("from", f"{file.path}, {format_bytes(file.size_bytes)}"),
            ("added", _added(version)),
        ]
    )


def _origin(version: "ModelVersion") -> str:
    if merged := version.merged:
        return f"{merged.adapter}, merged into {merged.base}"
    if tuning := version.tuning:
        return f"{tuning.model}, tuned on {tuning.dataset}"
    if remote := version.remote:
        return f"{remote.model} at {remote.base_url}"
    return version.hub_id or "a folder"


def _parameters(version: "ModelVersion") -> str | None:
    return f"{version.parameters:,}" if version.parameters else None


def _size(version: "Version") -> str | None:
    return format_bytes(version.size_bytes) if version.size_bytes else None


def _age(version: "Version") -> str:
    return format_duration(max(round(time.time() - version.created_unix_s), 0))


def _added(version: "Version") -> str:
    return f"{_age(version)} ago by {version.created_by}, in tenant {version.tenant}"
