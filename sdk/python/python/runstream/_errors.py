"""The exceptions, and which of them a failure becomes."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ._result import Result


class RunstreamError(RuntimeError):
    """The base of Runstream's exceptions. `code` is a fixed name for the kind of failure."""

    code: str = ""


class ConfigError(RunstreamError, ValueError):
    """An agent, a run or a server cannot be made as it was described."""

    code = "invalid_config"
    path: str = ""
    """The setting at fault, such as `deny[1]`, or in a file `agents.default.deny[1]`, if one is."""


class RequestError(RunstreamError):
    """A run, a store or a server refused a request or could not be reached."""

    status: int | None = None
    """The HTTP status, if a server refused."""
    retry_after: float | None = None
    """The seconds to wait, if that is known, such as until a user's quota is renewed."""


class MissingSecret(RunstreamError, LookupError):
    """The run's user has no secret of that name. A tool that raises it fails with this code."""

    code = "missing_secret"


class RunError(RunstreamError):
    """A run failed or was cancelled."""

    partial: Result
    """What it had come to: the text so far, the usage, and a history fit for the next turn."""


class ModelError(RunError):
    """The model could not be reached, refused the request, or gave nothing usable."""


class BudgetExceeded(RunError):
    """The run used up its tokens, its money or its time."""


class GuardrailBlocked(RunError):
    """A guardrail blocked the input or the answer."""


class RunCancelled(RunError):
    """The run was cancelled."""


_MODEL_CODES = (
    "auth connection context_too_long invalid_output invalid_request invalid_response quota "
    "rate_limited response_too_large server timeout truncated"
)
_RUN_ERRORS: dict[str, type[RunError]] = {
    **dict.fromkeys(_MODEL_CODES.split(), ModelError),
    "budget": BudgetExceeded,
    "guardrail": GuardrailBlocked,
    "cancelled": RunCancelled,
}


def run_error(code: str, message: str, partial: Result) -> RunError:
    error = _RUN_ERRORS.get(code, RunError)(message)
    error.code, error.partial = code, partial
    return error


def config_error(message: str, path: str | None = None) -> ConfigError:
    error = ConfigError(message)
    error.path = path or ""
    return error


def error_of(failure: dict[str, Any]) -> RunstreamError:
    code, message, detail = failure["code"], failure["message"], failure["detail"]
    if failure["kind"] == "run":
        return run_error(code, message, Result._read(detail))
    if failure["kind"] == "config":
        return config_error(message, detail)
    error = RequestError(message)
    error.code = code
    if detail:
        error.status, error.retry_after = detail["status"], detail["retry_after"]
    return error


@contextmanager
def describing() -> Iterator[None]:
    """The native module refuses a description with a `ValueError` of a message and a path."""
    try:
        yield
    except ValueError as error:
        raise (
            config_error(*error.args) if type(error) is ValueError else config_error(str(error))
        ) from None
