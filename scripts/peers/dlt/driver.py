"""Downloads with dlt's rest_api source, and prints the seconds that it took, without Python's start and its imports.

Usage: driver.py URL FIRST_PAGE FOLDER [--children].

These settings were the fastest that were tried. Plain JSON Lines files beat DuckDB, though they have no index and replace
no item. Threads help pages a little, and slow children down when the vendor answers at once.
"""

import json
import os
import sys
import time
from typing import Any

import dlt  # type: ignore[import-not-found]
from dlt.sources.rest_api import rest_api_source  # type: ignore[import-not-found]


def main(url: str, first_page: str, folder: str, *options: str) -> None:
    paginator = {"type": "page_number", "base_page": int(first_page), "total_path": None}
    endpoints: dict[str, dict[str, Any]] = {"items": {"path": "pages", "paginator": paginator}}
    if "--children" in options:
        endpoints["children"] = {"path": "children/{resources.items.id}", "paginator": "single_page"}
    resources = [
        {"name": name, "endpoint": {**endpoint, "data_selector": "$"}, "parallelized": len(endpoints) == 1}
        for name, endpoint in endpoints.items()
    ]
    source = rest_api_source({"client": {"base_url": url}, "resources": resources}, max_table_nesting=0)
    os.environ["DATA_WRITER__DISABLE_COMPRESSION"] = "true"
    pipeline = dlt.pipeline("bench", pipelines_dir=folder, destination=dlt.destinations.filesystem(f"{folder}/stored"))
    start = time.perf_counter()
    pipeline.run(source, loader_file_format="jsonl")
    seconds = time.perf_counter() - start
    counts = pipeline.last_trace.last_normalize_info.row_counts
    print(json.dumps({"seconds": seconds, "items": sum(counts[name] for name in endpoints)}))


main(*sys.argv[1:])
