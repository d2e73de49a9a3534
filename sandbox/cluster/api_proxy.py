"""The proxy before an API server. It also does what AKS adds: accepting Entra tokens."""

from collections.abc import Sequence
from pathlib import Path

from sandbox.azure.identity import AKS_AUDIENCE, Identity
from sandbox.cluster.access import ADMIN, Cluster
from sandbox.proxy import Proxy
from sandbox.wire import Request, Response

_REASONS = {401: "Unauthorized", 403: "Forbidden", 409: "Conflict", 410: "Expired", 429: "TooManyRequests"}


class ApiProxy(Proxy):
    """Authenticates by client certificate or Entra token, then impersonates: RBAC and admission see the caller."""

    def __init__(self, cluster: Cluster, identity: Identity | None = None) -> None:
        self.cluster = cluster
        self._identity = identity
        tls = cluster.authority.server_context(ask_for_client_certificate=True)
        super().__init__(cluster.url, tls, cluster.admin_tls)

    def kubeconfig(self, user: str = ADMIN, *, groups: Sequence[str] = ()) -> Path:
        return self.cluster.kubeconfig(user, groups=groups, server=self.url)

    def identify(self, request: Request) -> str:
        if request.client_subject:
            return dict(request.client_subject)["commonName"]
        return self._identity.principal(request.bearer, AKS_AUDIENCE) if self._identity else ""

    def fault(self, status: int) -> Response:
        reason = _REASONS.get(status, "InternalError")
        failure = {"status": "Failure", "message": reason, "reason": reason, "code": status}
        return Response.of(status, {"kind": "Status", "apiVersion": "v1", "metadata": {}, **failure})

    def handle(self, request: Request) -> Response | None:
        if not request.user:
            return self.fault(401)
        headers = [(k, v) for k, v in request.headers.items() if not k.startswith(("authorization", "impersonate-"))]
        headers += [("impersonate-group", v) for k, v in request.client_subject if k == "organizationName"]
        return self.forward(request, [*headers, ("impersonate-user", request.user)])
