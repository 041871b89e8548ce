"""A server on loopback that replies as GEO, the GDC and plain file hosts are documented to."""

import hashlib
import json
import re
import threading
from collections import defaultdict
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, quote, unquote, urlsplit


class Services(ThreadingHTTPServer):
    """Serves `files` by path, lists their directories, and searches `gdc_files`.

    `faults[path]` is used up one a request: a status, `("cut", bytes sent)`, `("moved", path)`,
    "whole" to ignore a range, or None for a valid response.
    """

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.files, self.gdc_files, self.log = {}, [], []
        self.faults = defaultdict(list)
        self.sends_etag, self.retry_after, self.max_page_size = True, "0", 10_000
        self.address = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def get_request_headers(self, path):
        """The headers of each request for a path."""
        return [headers for logged_path, headers in self.log if logged_path == path]

    def list_directory(self, directory):
        names = [path.removeprefix(directory) for path in self.files if path.startswith(directory)]
        links = "".join(f'<a href="{quote(name)}">{name}</a> 2020-01-01 1.3M\n' for name in names)
        page = f'<html><pre><a href="/geo/series/">Parent Directory</a>\n{links}</pre></html>'
        return page.encode() if names else None

    def search_files(self, query):
        filters = [test["content"] for test in json.loads(query["filters"])["content"]]
        hits = [
            hit
            for facets, hit in self.gdc_files
            if all(facets.get(test["field"]) in test["value"] for test in filters)
        ]
        field, _, _ = query["sort"].partition(":")
        start, size = int(query.get("from", 0)), min(int(query.get("size", 10)), self.max_page_size)
        page = sorted(hits, key=lambda hit: hit[field])[start : start + size]
        fields = {name.partition(".")[0] for name in query["fields"].split(",")}
        page = [{key: value for key, value in hit.items() if key in fields} for hit in page]
        paging = {"count": len(page), "from": start, "size": size, "total": len(hits)}
        return json.dumps({"data": {"hits": page, "pagination": paging}, "warnings": {}}).encode()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server, url = self.server, urlsplit(self.path)
        path, query = unquote(url.path), dict(parse_qsl(url.query))
        server.log.append((path, self.headers))
        fault = server.faults[path].pop(0) if server.faults[path] else None
        kind, detail = fault if isinstance(fault, tuple) else (fault, None)
        if isinstance(kind, int):
            return self.send_body(kind, b"", {"Retry-After": server.retry_after})
        if kind == "moved":
            return self.send_body(302, b"", {"Location": detail})
        body = server.files.get(path, server.files.get(f"{path}/{query.get('libraryName')}"))
        if body is None and path == "/gdc/files":
            body = server.search_files(query)
        elif body is None and path.endswith("/"):
            body = server.list_directory(path)
        if body is None:
            return self.send_body(404, b"<html>Not found</html>", {})
        tag, status = f'"{hashlib.sha256(body).hexdigest()[:12]}"', 200
        headers = {"ETag": tag} if server.sends_etag else {}
        byte_range = re.fullmatch(r"bytes=(\d+)-", self.headers.get("Range", ""))
        if byte_range and kind != "whole" and self.headers.get("If-Range", tag) == tag:
            if (start := int(byte_range[1])) >= len(body):
                return self.send_body(416, b"", {"Content-Range": f"bytes */{len(body)}"})
            headers["Content-Range"] = f"bytes {start}-{len(body) - 1}/{len(body)}"
            status, body = 206, body[start:]
        return self.send_body(status, body, headers, sent=detail)

    def send_body(self, status, body, headers, sent=None):
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(body)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body[:sent])

    def log_message(self, *_):
        pass
