"""Sits between the operator and the real API server, and spoils one chosen write in a namespace."""

import asyncio
import json
import re
import ssl
import threading
import time
from collections import deque
from contextlib import contextmanager
from dataclasses import dataclass, field

import aiohttp
from aiohttp import web

from kubemolt.sandbox.control_plane import free_ports

KILL, LOST = "kill", "lost"
REASONS = {403: "Forbidden", 409: "Conflict", 429: "TooManyRequests", 500: "InternalError"}
_NAMESPACE = re.compile(r"/namespaces/([^/]+)/")


@dataclass
class Trap:
    at: object = None
    """The number of the write, from 0, or a test of its method, path and body."""
    fault: object = None
    """A status code to answer with, LOST, KILL, or a function to call once the write has taken effect."""
    writes: list = field(default_factory=list)
    sprung: threading.Event = field(default_factory=threading.Event)

    def catches(self, method, path, body):
        self.writes.append(f"{method} {path}")
        matches = self.at(method, path, body) if callable(self.at) else self.at == len(self.writes) - 1
        return matches and not self.sprung.is_set()


def frees_the_name(method, path, body):
    return path.endswith(("/deployments/web", "/rollouts/web", "sets/web")) and b'"finalizers": null' in body


@dataclass
class Visit:
    method: str
    path: str
    query: dict
    arrived: float
    in_flight: int
    """How many requests were open when it arrived, itself included."""


class Proxy:
    def __init__(self, sandbox):
        self._sandbox = sandbox
        self._port = free_ports(1)[0]
        self.url = f"https://127.0.0.1:{self._port}"
        self.traps = {}
        self.stalled = None
        """Requests for this path are never answered."""
        self.expired, self.expiries = None, 0
        """Watches of this path are told that their version is too old."""
        self.visits, self._in_flight = deque(maxlen=5000), 0
        """The latest requests, but for watches."""

    async def start(self, certificate=None):
        upstream = self._sandbox.certificate
        certificate = certificate or upstream
        connector = aiohttp.TCPConnector(ssl=ssl.create_default_context(cafile=upstream.pem), limit=0)
        self._session = aiohttp.ClientSession(connector=connector, timeout=aiohttp.ClientTimeout())
        tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        tls.load_cert_chain(certificate.pem, certificate.key)
        self._runner = web.ServerRunner(web.Server(self._note, handler_cancellation=True), shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", self._port, ssl_context=tls).start()

    async def stop(self):
        await self._runner.cleanup()
        await self._session.close()

    async def _note(self, request):
        if "watch" in request.query:
            return await self._serve(request)
        self._in_flight += 1
        self.visits.append(Visit(request.method, request.path, dict(request.query), time.monotonic(), self._in_flight))
        try:
            return await self._serve(request)
        finally:
            self._in_flight -= 1

    async def _serve(self, request):
        body, fault = await request.read(), None
        if request.path == self.stalled:
            await asyncio.Future()
        if request.path == self.expired and "watch" in request.query:
            self.expiries += 1
            return web.Response(text=json.dumps({"type": "ERROR", "object": {"kind": "Status", "code": 410}}) + "\n")
        scope = _NAMESPACE.search(request.path)
        is_dry = "dryRun" in request.query or b'"dryRun": ["All"]' in body
        if scope and (trap := self.traps.get(scope[1])) and request.method != "GET" and not is_dry:
            if trap.fault == KILL and trap.sprung.is_set():
                await asyncio.Future()
            if trap.catches(request.method, request.path, body):
                fault = trap.fault
                trap.sprung.set()
        if fault in REASONS:
            status = {"kind": "Status", "code": fault, "reason": REASONS[fault], "message": "injected"}
            return web.Response(
                status=fault, text=json.dumps(status), headers={"Retry-After": "1"} if fault == 429 else {}
            )
        try:
            return await self._forward(request, body, fault)
        except aiohttp.ClientError, ConnectionError:
            # A watch may be half sent, and its client must see it break.
            if request.transport:
                request.transport.abort()
            return web.Response(status=502)

    async def _forward(self, request, body, fault):
        headers = {
            key: request.headers[key]
            for key in ("Authorization", "Accept", "Content-Type", "User-Agent")
            if key in request.headers
        }
        url = self._sandbox.server + request.raw_path
        async with self._session.request(request.method, url, data=body or None, headers=headers) as answer:
            if fault == KILL:
                await asyncio.Future()
            if fault == LOST:
                request.transport.abort()
            elif fault:
                await asyncio.to_thread(fault)
            response = web.StreamResponse(status=answer.status, headers={"Content-Type": answer.content_type})
            await response.prepare(request)
            async for chunk in answer.content.iter_any():
                await response.write(chunk)
            return response


@contextmanager
def proxying(ns, certificate=None):
    proxy = Proxy(ns.sandbox)
    ns.observer.call(proxy.start(certificate))
    try:
        yield proxy
    finally:
        ns.observer.call(proxy.stop())
