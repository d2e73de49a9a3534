"""Indexes a v2-model `function_app.py`, and invokes its functions through azure-functions' own converters."""

import importlib
import json
import logging
import os
import re
import sys
import uuid
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import azure.functions as func
from azure.functions.meta import Datum, get_binding_registry

from sandbox.wire import Json

log = logging.getLogger("host")
_OVERRIDE = "azurefunctionsjobhost__"


class InvocationError(Exception):
    """A function raised; its traceback is in the log."""


@dataclass(frozen=True)
class Function:
    name: str
    trigger: Json
    handler: Any


class App:
    def __init__(self, root: Path) -> None:
        self._host_json = json.loads((root / "host.json").read_text())
        sys.path.insert(0, str(root))
        module = importlib.import_module("function_app")
        (app,) = (value for value in vars(module).values() if isinstance(value, func.FunctionApp))
        self.functions = [
            function
            for function in map(_indexed, app.get_functions())
            if os.environ.get(f"AzureWebJobs.{function.name}.Disabled", "").lower() not in ("1", "true")
        ]
        threads = int(os.environ.get("PYTHON_THREADPOOL_THREAD_COUNT") or (os.cpu_count() or 1) + 4)
        self._pool = ThreadPoolExecutor(threads, thread_name_prefix="function")

    def setting(self, path: str, default: object) -> str:
        """A dotted host.json value. As in Azure, an AzureFunctionsJobHost__ variable overrides it."""
        variable = _OVERRIDE + path.replace(".", "__").lower()
        for name, override in os.environ.items():
            if name.lower() == variable:
                return override
        value = self._host_json
        for key in path.split("."):
            value = value.get(key) if isinstance(value, dict) else None
        return str(default if value is None else value)

    def triggered_by(self, kind: str) -> list[Function]:
        return [function for function in self.functions if function.trigger["type"] == kind]

    def invoke(self, function: Function, data: Datum, metadata: dict[str, Datum] | None = None) -> Any:
        return self._pool.submit(self._run, function, data, metadata or {}).result()

    def _run(self, function: Function, data: Datum, metadata: dict[str, Datum]) -> Any:
        invocation = str(uuid.uuid4())
        log.info("Executing 'Functions.%s' (Id=%s)", function.name, invocation)
        try:
            converter = get_binding_registry().get(function.trigger["type"])  # type: ignore[no-untyped-call]
            arguments = {function.trigger["name"]: converter.decode(data, trigger_metadata=metadata)}
            code = function.handler.__code__
            if "context" in code.co_varnames[: code.co_argcount]:
                trace = SimpleNamespace(trace_parent="", trace_state="", attributes={})
                arguments["context"] = SimpleNamespace(
                    invocation_id=invocation, function_name=function.name, trace_context=trace
                )
            result = function.handler(**arguments)
        except Exception as error:
            log.exception("Executed 'Functions.%s' (Failed, Id=%s)", function.name, invocation)
            raise InvocationError(function.name) from error
        log.info("Executed 'Functions.%s' (Succeeded, Id=%s)", function.name, invocation)
        return result


def _indexed(function: Any) -> Function:
    name = function.get_function_name()
    bindings = [json.loads(text) for text in function.get_raw_bindings()]
    (trigger,) = (each for each in bindings if each["type"].endswith("Trigger"))
    if extra := [each["type"] for each in bindings if each is not trigger and each["type"] != "http"]:
        raise NotImplementedError(f"{name} has a {extra[0]} binding; the sandbox's host has triggers only.")
    resolved = {key: _resolve(value) if isinstance(value, str) else value for key, value in trigger.items()}
    return Function(name, resolved, function.get_user_function())


def _resolve(text: str) -> str:
    def setting(match: re.Match[str]) -> str:
        if match[1] not in os.environ:
            raise LookupError(f"'{match[0]}' does not resolve to a value.")
        return os.environ[match[1]]

    return re.sub(r"%([^%]+)%", setting, text)
