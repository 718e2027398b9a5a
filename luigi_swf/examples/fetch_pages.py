"""Download many pages, and carry on although a few links are dead.

    luigi-swf run --local --workers 4 --module luigi_swf.examples.fetch_pages Index

Each download serves its page to itself on loopback, so the example needs no network. Pass
`--site URL` to use a server of your own. It writes under `pages/` in the current directory.
"""

import threading
import urllib.error
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import luigi

DEAD_LINKS = ("/7", "/13")


class Fetch(luigi.Task):
    page = luigi.IntParameter()
    site = luigi.OptionalParameter(default=None, significant=False)

    swf_retries = 2
    swf_retry_delay = 1
    # A timeout may pass, but a 404 will not.
    swf_no_retry_on = urllib.error.HTTPError

    def output(self) -> luigi.LocalTarget:
        return luigi.LocalTarget(f"pages/{self.page}.txt")

    def run(self) -> None:
        with (
            _site(self.site) as (site, opener),
            opener.open(f"{site}/{self.page}", None, 10) as page,
        ):
            text = page.read().decode()
        with self.output().open("w") as out:
            out.write(text)


class Index(luigi.Task):
    pages = luigi.IntParameter(default=40)
    site = luigi.OptionalParameter(default=None, significant=False)

    swf_tolerate_failures = 0.1
    swf_failed_deps: list[str] = []  # luigi-swf fills this in; plain Luigi leaves it empty.

    def requires(self) -> list[Fetch]:
        return [Fetch(page=page, site=self.site) for page in range(self.pages)]

    def output(self) -> luigi.LocalTarget:
        return luigi.LocalTarget("pages/index.txt")

    def run(self) -> None:
        with self.output().open("w") as out:
            for fetch in self.requires():
                if fetch.task_id in self.swf_failed_deps:
                    out.write(f"{fetch.page}: missing\n")
                else:
                    with fetch.output().open() as page:
                        out.write(f"{fetch.page}: {page.read()}\n")


class _Pages(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        self.send_response(404 if self.path in DEAD_LINKS else 200)
        self.end_headers()
        self.wfile.write(f"This is page {self.path[1:]}".encode())

    def log_message(self, format: str, *args: object) -> None:
        """Keep the demo's output to the tasks' own."""


@contextmanager
def _site(given: str | None) -> Iterator[tuple[str, urllib.request.OpenerDirector]]:
    if given:
        yield given, urllib.request.build_opener()
        return
    with HTTPServer(("127.0.0.1", 0), _Pages) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        without_proxy = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        yield f"http://127.0.0.1:{server.server_port}", without_proxy
