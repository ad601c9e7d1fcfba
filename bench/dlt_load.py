"""dlt's entry in the job load: dlt_load.py rows|arrow FIRST_PAGE POSTGRES_URI.

Both ways make the table that Headwater does. They keep only the columns in use, drop
repeated ids in memory, which spares dlt a merge, and load CSV with COPY. "rows" is dlt's own
REST client and normalizer, on every core. "arrow" goes around both, with a plain session,
orjson and Arrow tables.
"""

import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

os.environ.update(
    RUNTIME__DLTHUB_TELEMETRY="false",
    DLT_DATA_DIR=os.path.abspath("dlt"),
    DATA_WRITER__DISABLE_COMPRESSION="true",
    DATA_WRITER__BUFFER_MAX_ITEMS="50000",
    DATA_WRITER__FILE_MAX_ITEMS="50000",
)

import dlt

COLUMNS = {"id": "text", "type": "text", "repo": "json", "created_at": "timestamp"}

Page = list[dict[str, Any]]


def unseen(pages: Iterable[Page]) -> Iterator[Page]:
    seen: set[str] = set()
    for page in pages:
        page = [e for e in page if e["id"] not in seen]
        seen.update(e["id"] for e in page)
        yield page


def rows(url: str) -> Iterator[Page]:
    from dlt.sources.helpers.rest_client import RESTClient
    from dlt.sources.helpers.rest_client.paginators import HeaderLinkPaginator

    for page in unseen(
        RESTClient(url, paginator=HeaderLinkPaginator(), data_selector="$").paginate(
            url
        )
    ):
        yield [
            {
                "id": e["id"],
                "type": e["type"],
                "repo": {"name": e["repo"]["name"]},
                "created_at": e["created_at"],
            }
            for e in page
        ]


def arrow(url: str) -> Iterator[object]:
    import orjson
    import pyarrow
    import requests

    def pages(url: str | None) -> Iterator[Page]:
        session = requests.Session()
        session.trust_env = False
        while url:
            response = session.get(url)
            response.raise_for_status()
            yield orjson.loads(response.content)
            url = response.links.get("next", {}).get("url")

    def table(held: Sequence[tuple[str, ...]]) -> object:
        ids, types, repos, times = zip(*held)
        return pyarrow.table(
            [
                ids,
                types,
                repos,
                pyarrow.array(times).cast(pyarrow.timestamp("us", "UTC")),
            ],
            list(COLUMNS),
        )

    held: list[tuple[str, ...]] = []
    for page in unseen(pages(url)):
        held += [
            (
                e["id"],
                e["type"],
                orjson.dumps({"name": e["repo"]["name"]}).decode(),
                e["created_at"],
            )
            for e in page
        ]
        if len(held) >= 50000:
            yield table(held)
            held = []
    if held:
        yield table(held)


if __name__ == "__main__":
    way, url, postgres = sys.argv[1:]
    if way == "rows":
        os.environ["NORMALIZE__WORKERS"] = str(os.cpu_count())
    events = dlt.resource(
        {"rows": rows, "arrow": arrow}[way](url),
        name="events",
        columns={name: {"data_type": t} for name, t in COLUMNS.items()},
    )
    pipeline = dlt.pipeline(
        "bench",
        destination=dlt.destinations.postgres(
            postgres.replace("postgres://", "postgresql://", 1)
        ),
        dataset_name="bench",
    )
    pipeline.run(events, loader_file_format="csv")
