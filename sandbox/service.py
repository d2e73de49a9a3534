"""What every stand-in and proxy shares: a request log, injected faults and hooks."""

import ssl
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal, Self

from sandbox.wire import Listener, Request, Response

Predicate = Callable[[Request], object]
Action = Callable[[Request], object]


@dataclass
class Rule:
    """A fault or hook. It applies to `times` matching requests (None: all) after letting `skip` of them by."""

    stage: Literal["before", "after"]
    when: Predicate | None
    times: int | None
    skip: int = 0
    action: Action | None = None
    response: Response | None = None
    pause: float = 0
    drop: bool = False
    hits: int = 0
    cancelled: threading.Event = field(default_factory=threading.Event, repr=False)

    def cancel(self) -> None:
        """Ends the rule and releases the requests that it holds."""
        self.cancelled.set()

    def claims(self, request: Request) -> bool:
        if self.cancelled.is_set() or self.hits == self.times or (self.when and not self.when(request)):
            return False
        if self.skip:
            self.skip -= 1
            return False
        self.hits += 1
        return True


class Service:
    """A loopback server. Subclasses implement `handle`, and call this constructor last."""

    def __init__(self, tls: ssl.SSLContext | None = None) -> None:
        self.requests: list[Request] = []
        self.latency = 0.0
        self._rules: list[Rule] = []
        self._rules_lock = threading.RLock()
        self._stopped = threading.Event()
        self._listener = Listener(self._serve, tls)
        self.url = self._listener.url

    def handle(self, request: Request) -> Response | None:
        raise NotImplementedError

    def identify(self, request: Request) -> str:
        """Who is calling, for the log and for predicates."""
        return ""

    def fault(self, status: int) -> Response:
        """The body that the real service sends with this status."""
        code = "Throttled" if status == 429 else "InternalServerError"
        return Response.of(status, {"error": {"code": code, "message": "The sandbox injected this fault."}})

    def requests_by(self, user: str) -> list[Request]:
        return [request for request in self.requests if request.user == user]

    @property
    def writes(self) -> list[Request]:
        return [request for request in self.requests if request.is_write]

    def fail(
        self,
        status: int,
        when: Predicate | None = None,
        *,
        times: int | None = None,
        skip: int = 0,
        retry_after: int | None = None,
    ) -> Rule:
        response = self.fault(status)
        if retry_after is not None:
            response.headers["Retry-After"] = str(retry_after)
        return self._add_rule(Rule("before", when, times, skip, response=response))

    def hang(
        self, when: Predicate | None = None, *, times: int | None = None, skip: int = 0, seconds: float = 600
    ) -> Rule:
        """Holds requests without an answer, then drops their connections."""
        return self._add_rule(Rule("before", when, times, skip, pause=seconds, drop=True))

    def before(
        self, when: Predicate, action: Action, *, times: int | None = 1, skip: int = 0, drop: bool = False
    ) -> Rule:
        """Runs `action` ahead of a request. With `drop`, the request then never takes effect."""
        return self._add_rule(Rule("before", when, times, skip, action=action, drop=drop))

    def after(
        self, when: Predicate, action: Action, *, times: int | None = 1, skip: int = 0, drop: bool = False
    ) -> Rule:
        """Runs `action` once a request has taken effect, before its answer. With `drop`, the answer is lost."""
        return self._add_rule(Rule("after", when, times, skip, action=action, drop=drop))

    def recover(self) -> None:
        """Ends every fault and hook."""
        with self._rules_lock:
            for rule in self._rules:
                rule.cancel()
            self._rules = []

    def down(self) -> None:
        self._listener.down()

    def up(self) -> None:
        self._listener.up()

    def stop(self) -> None:
        self._stopped.set()
        self.recover()
        self._listener.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def _add_rule(self, rule: Rule) -> Rule:
        with self._rules_lock:
            self._rules.append(rule)
        return rule

    def _serve(self, request: Request) -> Response | None:
        request.user = self.identify(request)
        self.requests.append(request)
        if self.latency:
            self._stopped.wait(self.latency)
        rule = self._intercept("before", request)
        response = rule.response if rule else self.handle(request)
        request.status = response.status if response else 0
        return None if not rule and self._intercept("after", request) else response

    def _intercept(self, stage: str, request: Request) -> Rule | None:
        """Runs the stage's rules, and returns the first that takes the request over."""
        for rule in list(self._rules):
            with self._rules_lock:
                if rule.stage != stage or not rule.claims(request):
                    continue
            if rule.action:
                rule.action(request)
            rule.cancelled.wait(rule.pause)
            if rule.drop or rule.response:
                return rule
        return None
