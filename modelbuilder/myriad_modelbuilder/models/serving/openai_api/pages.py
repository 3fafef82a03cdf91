"""Lists, a page at a time."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal, TypeVar

from pydantic import Field
from sqlalchemy import Select, Table, false, select
from starlette.requests import Request

from myriad.validation import Count, Name, Spec, validate
from myriad_modelbuilder.models.serving.openai_api.documents import Document
from myriad_modelbuilder.models.serving.openai_api.ownership import is_an_id


class PageQuery(Spec):
    after: str = ""
    limit: Annotated[Count, Field(le=10_000)] = 100
    order: Literal["asc", "desc"] = "desc"
    tenant: Name | None = None


Q = TypeVar("Q", bound=PageQuery)


def read_query(kind: type[Q], request: Request) -> Q:
    given = request.query_params
    return validate(kind, {name: given[name] for name in kind.model_fields if name in given})


def rows_for(table: Table, query: PageQuery) -> Select[Any]:
    """One more than a page, to tell whether there are more.

    Ids sort by time, so a page can follow one that has been deleted since.
    """
    ids, is_newest_first = table.c.id, query.order == "desc"
    rows = select(table).order_by(ids.desc() if is_newest_first else ids).limit(query.limit + 1)
    if query.after:
        later = ids < query.after if is_newest_first else ids > query.after
        rows = rows.where(later if is_an_id(query.after) else false())
    return rows


def page(documents: Sequence[Document], query: PageQuery) -> Document:
    data = documents[: query.limit]
    return {
        "object": "list",
        "data": data,
        "first_id": data[0]["id"] if data else None,
        "last_id": data[-1]["id"] if data else None,
        "has_more": len(documents) > len(data),
    }
