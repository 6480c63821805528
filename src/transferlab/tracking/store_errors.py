"""Telling an outage, which waiting cures, from a refusal, which somebody must mend.

MLflow wraps most errors as INTERNAL_ERROR, so the answer lies further down the chain of causes.
"""

import re
import socket
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager

from mlflow.exceptions import MlflowException, RestException
from sqlalchemy.exc import OperationalError
from urllib3.exceptions import MaxRetryError, ProtocolError
from urllib3.exceptions import TimeoutError as HttpTimeout

from transferlab.host.paths import is_disk_full
from transferlab.runtime.errors import first_line
from transferlab.text.console import redact

_NO_SOCKET = ConnectionError | TimeoutError | socket.gaierror
_NO_RESPONSE = MaxRetryError | ProtocolError | HttpTimeout
_BY_STATUS = {
    401: "Check your credentials, such as MLFLOW_TRACKING_USERNAME and MLFLOW_TRACKING_PASSWORD.",
    403: "Check your credentials, and ask the store's administrator for this permission.",
    413: "Raise the upload limit of the proxy in front of MLflow (nginx: client_max_body_size).",
}
_BY_WORDS = {
    "'active' state": "It is deleted, so restore it in MLflow.",
    "Unable to locate credentials": "Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.",
    "NoSuchBucket": "Create the bucket, or check MLFLOW_S3_ENDPOINT_URL.",
    "readonly database": "Make the database and its folder writable.",
}
_PACKAGES = {"botocore": "boto3", "psycopg2": "psycopg2-binary", "google": "google-cloud-storage"}


@contextmanager
def ignoring(*codes: str) -> Iterator[None]:
    """As `suppress`, for the MLflow errors that have these codes."""
    try:
        yield
    except MlflowException as error:
        if error.error_code not in codes:
            raise


def _chain(error: BaseException) -> list[BaseException]:
    cause = error.__cause__ or error.__context__
    return [error, *(_chain(cause) if cause else ())]


def _http_status(error: BaseException) -> int | None:
    """The status that a server answered with, if one did."""
    for each in _chain(error):
        response = getattr(each, "response", None)
        if isinstance(response, dict):  # From boto3.
            return response.get("ResponseMetadata", {}).get("HTTPStatusCode")
        if status := getattr(response, "status_code", None):
            return int(status)
        if isinstance(each, RestException):
            return int(each.get_http_status_code())
        # An answer that is not JSON, as a proxy's is, leaves its status in the message alone.
        if isinstance(each, MlflowException) and (
            found := re.search(r"failed with error code (\d{3}) != ", str(each))
        ):
            return int(found[1])
    return None


def is_outage(error: BaseException) -> bool:
    """Whether it is a lost connection, a timeout, a busy database, or HTTP 408, 429 or 5xx."""
    if status := _http_status(error):
        return status in (408, 429) or status >= 500
    for each in _chain(error):
        if isinstance(each, OperationalError):
            if isinstance(each.orig, sqlite3.Error):
                return "locked" in str(each.orig)
            return not is_disk_full(each)
        if isinstance(each, _NO_SOCKET | _NO_RESPONSE):
            return True
    return False


def _remedy(error: BaseException) -> str:
    for each in _chain(error):
        if is_disk_full(each):
            return "The store's disk is full. Free some space."
        if isinstance(each, ImportError) and each.name:
            module = each.name.partition(".")[0]
            return f"Install it: pip install {_PACKAGES.get(module, module)}"
        if isinstance(each, OSError) and each.filename:
            return f"Check {each.filename2 or each.filename}, and your permissions there."
        for words, remedy in _BY_WORDS.items():
            if words in str(each):
                return remedy
    return _BY_STATUS.get(_http_status(error) or 0, "")


def explain(error: BaseException) -> str:
    """The cause in one line and, where it is known, the remedy."""
    cause = getattr(error, "strerror", None) or first_line(error)
    return redact(f"{cause.rstrip('.')}. {_remedy(error)}".strip())
