"""One page of the executions that match a search."""

import math
from collections import Counter

from luigi_swf._client.reading.listing import Listed, Search, shown_status
from luigi_swf._protocol.payload import Json
from luigi_swf._ui.catalogue import Catalogue
from luigi_swf._ui.query import Query

_PAGE = 50


def executions(catalogue: Catalogue, query: Query) -> Json:
    matching = list(filter(search(query, query.text("family")).matches, catalogue.executions))
    found = [each for each in matching if query.text("state") in ("", each.status)]
    offset = query.offset(len(found), _PAGE)
    return {
        "rows": [row(each) for each in found[offset : offset + _PAGE]],
        "total": len(found),
        "offset": offset,
        "page": _PAGE,
        "counts": Counter(each.status for each in matching),
        "families": sorted({each.root.pipeline for each in catalogue.executions}),
        "known": len(catalogue.executions),
        "is_whole": catalogue.is_whole,
        "read_at": catalogue.read_at,
    }


def search(query: Query, family: str, status: str = "") -> Search:
    since, until = query.time("since"), query.time("until") or math.inf
    return Search(query.text("search").split(), family, status, since, until)


def row(run: Listed) -> Json:
    return {**run.as_json(), **run.root.for_people(), "shown_status": shown_status(run.status)}
