"""One instance of a Function App: `python -m sandbox.functions.worker ROOT PORT LEASE`."""

import json
import logging
import os
import re
import sys
import threading
import time
from pathlib import Path

from azure.functions.http import HttpResponseConverter
from azure.functions.meta import Datum

from sandbox.functions.app import App, Function, InvocationError
from sandbox.functions.queues import QueueListener, start_as_queues_appear
from sandbox.wire import Listener, Request, Response

KEYS_VARIABLE = "KV_SANDBOX_FUNCTION_KEYS"
SKEW_VARIABLE = "KV_SANDBOX_CLOCK_SKEW"


class Instance:
    """The HTTP side: routes, the Event Grid webhook and the admin API that fires timers."""

    def __init__(self, app: App, keys: dict[str, str], listeners: list[QueueListener]) -> None:
        self._listeners = listeners
        self._app = app
        self._keys = keys
        self._prefix = app.setting("extensions.http.routePrefix", "api")

    def serve(self, request: Request) -> Response:
        try:
            if request.path == "/runtime/webhooks/eventgrid":
                return self._deliver(request) if self._opens(request, "system") else Response(401)
            if request.path.startswith("/admin/functions"):
                return self._administer(request) if self._opens(request, "admin") else Response(401)
            if request.path == "/admin/host/drain" and self._opens(request, "admin"):
                drained = all(each.drain_if_idle(float(request.query["idle"])) for each in self._listeners)
                return Response(200 if drained else 409)
            return self._route(request)
        except InvocationError:
            return Response(500)

    def _opens(self, request: Request, level: str) -> bool:
        key = request.headers.get("x-functions-key") or request.query.get("code")
        return level == "anonymous" or key in (self._keys["admin"], self._keys[level])

    def _named(self, kind: str, name: str) -> Function | None:
        return next((each for each in self._app.triggered_by(kind) if each.name.lower() == name.lower()), None)

    def _deliver(self, request: Request) -> Response:
        function = self._named("eventGridTrigger", request.query.get("functionName", ""))
        if function is None:
            return Response(404)
        try:
            body = request.json()
        except ValueError:
            return Response(400)
        status = 202
        for event in body if isinstance(body, list) else [body]:
            try:
                self._app.invoke(function, Datum(json.dumps(event), "json"))
            except InvocationError:
                status = 500
        return Response(status)

    def _administer(self, request: Request) -> Response:
        if request.method == "GET":
            return Response.of(200, {function.name: function.trigger for function in self._app.functions})
        timer = self._named("timerTrigger", request.path.rpartition("/")[2])
        if timer is None:
            return Response(404)
        self._app.invoke(timer, Datum(json.dumps({"IsPastDue": False}), "json"))
        return Response(202)

    def _route(self, request: Request) -> Response:
        for function in self._app.triggered_by("httpTrigger"):
            methods = [method.upper() for method in function.trigger.get("methods") or [request.method]]
            template = "/".join(filter(None, [self._prefix, function.trigger.get("route") or function.name]))
            match = re.fullmatch(_pattern(template), request.path, re.IGNORECASE)
            if match and request.method in methods:
                if not self._opens(request, function.trigger.get("authLevel", "function").lower()):
                    return Response(401)
                return self._call(function, request, match.groupdict())
        return Response(404)

    def _call(self, function: Function, request: Request, parameters: dict[str, str]) -> Response:
        def strings(values: dict[str, str]) -> dict[str, Datum]:
            return {name: Datum(value, "string") for name, value in values.items()}

        data = {
            "method": Datum(request.method, "string"),
            "url": Datum(f"http://{request.headers['host']}{request.target}", "string"),
            "headers": strings(request.headers),
            "query": strings(request.query),
            "params": strings(parameters),
            "body": Datum(request.body, "bytes"),
        }
        answer = HttpResponseConverter.encode(self._app.invoke(function, Datum(data, "http")), expected_type=None)
        if answer.type == "string":
            return Response(200, answer.value.encode(), {"Content-Type": "text/plain; charset=utf-8"})
        headers = {name: datum.value for name, datum in answer.value["headers"].items()}
        return Response(int(answer.value["status_code"].value), answer.value["body"].value, headers)


def _pattern(template: str) -> str:
    """A route template as a regular expression. Constraints such as `:int` are not checked."""

    def segment(text: str) -> str:
        parameter = re.fullmatch(r"\{(\*?)(\w+).*\}", text)
        return f"(?P<{parameter[2]}>{'.*' if parameter[1] else '[^/]+'})" if parameter else re.escape(text)

    return f"/{'/'.join(map(segment, template.split('/')))}/?"


class _TrueTime(logging.Formatter):
    """Dates lines by the machine's clock, whatever the instance's skew, so they compare with the nodes' records."""

    def formatTime(self, record: logging.LogRecord, datefmt: str | None = None) -> str:
        return f"{time.time_ns() / 1e9:.3f}"


def main(root: Path, port: int, lease: int) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_TrueTime("%(asctime)s %(levelname)s %(name)s %(message)s"))
    logging.basicConfig(level=logging.INFO, handlers=[handler])
    keys = json.loads(os.environ.pop(KEYS_VARIABLE))
    if skew := float(os.environ.pop(SKEW_VARIABLE, 0)):
        true_time = time.time
        time.time = lambda: true_time() + skew
    app = App(root)
    listeners = [QueueListener(app, function, lease) for function in app.triggered_by("queueTrigger")]
    Listener(Instance(app, keys, listeners).serve, port=port)
    start_as_queues_appear(listeners)
    threading.Event().wait()


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3]))
