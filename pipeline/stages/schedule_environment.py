"""Which variables and options a schedule may hold. A schedule never holds a secret."""

import os
import re
import stat
from collections.abc import Iterable, Mapping
from pathlib import Path

from pipeline.errors import UserError

_PATH_VARIABLES = (
    *("NEWSREEL_CACHE", "XDG_CACHE_HOME", "HF_HOME", "HF_HUB_CACHE", "HF_TOKEN_PATH", "TMPDIR"),
    *("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "AWS_CA_BUNDLE"),
    *("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "RAY_AUTH_TOKEN_PATH", "RAY_TMPDIR"),
)
_PATH_LIST_VARIABLES = ("LD_LIBRARY_PATH", "SSL_CERT_DIR")
_URL_VARIABLES = (
    *("http_proxy", "https_proxy", "all_proxy", "HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"),
    *("HF_ENDPOINT", "AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3", "RAY_ADDRESS"),
)
_PLAIN_VARIABLES = (
    *("no_proxy", "NO_PROXY", "CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER", "HF_HUB_OFFLINE"),
    *("AWS_PROFILE", "AWS_REGION", "AWS_DEFAULT_REGION", "RAY_AUTH_MODE"),
    *("AWS_REQUEST_CHECKSUM_CALCULATION", "AWS_RESPONSE_CHECKSUM_VALIDATION"),
)
_SECRET_VARIABLES = (
    *("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"),
    *("HF_TOKEN", "RAY_AUTH_TOKEN"),
)

_SECRET_IN_OPTION = re.compile(
    r"""
    ://[^\s/]*@                         # The user of a URL.
    | ://[^\s/:]+:(?!\d+/)\S*@          # Its password, which may hold a slash.
    | =["']?(?!mailto:)[\w.-]+:[^\s/]*@ # The same with no scheme.
    | [?&][\w-]*(?:key|sig|signature|auth)=
    | (?:cookie|password|passwd|secret|token)["'\ ]*=
    | --(?:password|token)\ | \ (?:-u|--user)\ ?\S+: | authorization:  # In a command.
    """,
    re.IGNORECASE | re.VERBOSE,
)
_ASSIGNMENT = re.compile(r"(?m)^[ \t]*(?:export[ \t]+)?(\w+)=")


def select_variables(environment: Mapping[str, str]) -> dict[str, str]:
    """The variables to write, with absolute paths. An empty CUDA_VISIBLE_DEVICES hides all GPUs."""
    variables = {}
    for name in (*_PATH_VARIABLES, *_PATH_LIST_VARIABLES):
        if value := environment.get(name):
            paths = value.split(os.pathsep) if name in _PATH_LIST_VARIABLES else [value]
            absolute_paths = (str(Path(path).expanduser().absolute()) for path in paths if path)
            variables[name] = os.pathsep.join(absolute_paths)
    secret_names = find_secret_variables(environment)
    for name in (*_URL_VARIABLES, *_PLAIN_VARIABLES):
        is_set = environment.get(name) or (name == "CUDA_VISIBLE_DEVICES" and name in environment)
        if is_set and name not in secret_names:
            variables[name] = environment[name]
    return variables


def find_secret_variables(environment: Mapping[str, str]) -> list[str]:
    """The names of the variables that a night may need, but that may hold a secret."""
    urls = [name for name in _URL_VARIABLES if re.search("[@?]", environment.get(name, ""))]
    return [*urls, *filter(environment.get, _SECRET_VARIABLES)]


def refuse_secrets(flag: str, values: Iterable[str]) -> None:
    for value in values:
        if _SECRET_IN_OPTION.search(value):
            key = re.match(r"[\w.-]+(?==)", value)
            option = f"{flag} {key[0]}" if key else flag
            raise UserError(
                f"{option} holds a password, token or cookie, which would be written into the "
                "schedule. Put it in a --config file of mode 0600."
            )


def read_variable_names(environment_file: Path) -> set[str]:
    """Raises UserError if the file's mode gives other users any access."""
    text = environment_file.read_text(errors="replace")
    if (mode := stat.S_IMODE(environment_file.stat().st_mode)) & 0o077:
        raise UserError(
            f"--env-file {environment_file} has mode {mode:04o}. Run `chmod 600` on it."
        )
    return set(_ASSIGNMENT.findall(text))
