"""The API's description, with a path for each view, from the comments in the database."""

from typing import Any

from fastapi import FastAPI
from fastapi.openapi.utils import get_openapi

from odpredict.serve.guard import OPEN_PATH
from odpredict.serve.read_api import MOST_ROWS, NOT_COLUMNS, PREFIX, USUAL_ROWS
from odpredict.store.paging import ViewFacts

Schema = dict[str, Any]

TEXT: Schema = {"type": "string"}
SCHEMAS: dict[str, Schema] = {
    **{kind: {"type": "integer"} for kind in ("smallint", "integer", "bigint")},
    **{kind: {"type": "number"} for kind in ("real", "double precision", "numeric")},
    "boolean": {"type": "boolean"},
    "date": TEXT | {"format": "date"},
    "timestamp with time zone": TEXT | {"format": "date-time"},
}
SHARED_PARAMETERS = (
    ("from", "The start of the range, included. A bare date is the start of that service day", TEXT),
    ("to", "The end of the range, excluded", TEXT),
    ("limit", "Rows on a page", {"type": "integer", "minimum": 1, "maximum": MOST_ROWS, "default": USUAL_ROWS}),
    ("cursor", "Where the page begins, as `next` gives it", TEXT),
)
ERROR = {"type": "object", "properties": {"error": TEXT, "parameter": TEXT}, "required": ["error"]}
REFUSALS = {"400": "A bad parameter, or too slow a query", "401": "No valid token", "503": "No database, or too busy"}


def description(app: FastAPI, views: list[ViewFacts]) -> Schema:
    document = get_openapi(title=app.title, version=app.version, routes=app.routes)
    document["paths"] |= {f"{PREFIX}/{view.name}": {"get": _operation(view)} for view in views}
    document["paths"][OPEN_PATH]["get"]["security"] = []
    schemes = {
        "bearer": {"type": "http", "scheme": "bearer"},
        "link": {"type": "apiKey", "in": "query", "name": "token"},
    }
    return document | {"components": {"securitySchemes": schemes}, "security": [{name: []} for name in schemes]}


def _operation(view: ViewFacts) -> Schema:
    filters = [
        (name, comment, {"type": "array", "items": _schema(kind)})
        for name, kind, comment in view.columns
        if name not in NOT_COLUMNS and not kind.endswith("[]")
    ]
    row = {name: _nullable(_schema(kind)) | {"description": comment or ""} for name, kind, comment in view.columns}
    page = {"rows": {"type": "array", "items": {"type": "object", "properties": row}}, "next": _nullable(TEXT)}
    return {
        "operationId": view.name,
        "summary": view.comment or view.name,
        "parameters": [
            {"name": name, "in": "query", "description": meaning or "", "schema": schema}
            for name, meaning, schema in (*SHARED_PARAMETERS, *filters)
        ],
        "responses": {"200": _response("A page of rows", {"type": "object", "properties": page})}
        | {code: _response(meaning, ERROR) for code, meaning in REFUSALS.items()},
    }


def _schema(kind: str) -> Schema:
    return {"type": "array", "items": _schema(kind[:-2])} if kind.endswith("[]") else SCHEMAS.get(kind, TEXT)


def _nullable(schema: Schema) -> Schema:
    return schema | {"type": [schema["type"], "null"]}


def _response(meaning: str, schema: Schema) -> Schema:
    return {"description": meaning, "content": {"application/json": {"schema": schema}}}
