"""Sending a command and its files to Ray's Jobs API."""

from pathlib import Path

from evolve.errors import InputError
from evolve.sandbox.environment import variables

MAX_BYTES = 100 << 20  # that Ray's Jobs server takes in one request
SMALLER = "Put the large ones on the nodes, and use their absolute paths there."


def submit_job(url: str, command: str, folder: Path) -> str:
    """The job runs in a copy of `folder`. Returns its id."""
    if not url.startswith(("http://", "https://")):
        raise InputError(
            f"{url!r} is no URL. Give the Jobs server's, such as http://127.0.0.1:8265."
        )
    if sum(path.stat().st_size for path in folder.rglob("*")) > MAX_BYTES:
        raise InputError(f"A job's files may total {MAX_BYTES >> 20} MiB. {SMALLER}")
    from ray.exceptions import AuthenticationError
    from ray.job_submission import JobSubmissionClient

    try:
        # Either variable would take precedence over the argument.
        with variables({"RAY_ADDRESS": url, "RAY_API_SERVER_ADDRESS": url}):
            client = JobSubmissionClient(url)
            return client.submit_job(entrypoint=command, runtime_env={"working_dir": str(folder)})
    except AuthenticationError:
        raise InputError(
            f"The Jobs server at {url} refused the token. "
            "Set RAY_AUTH_TOKEN, or RAY_AUTH_TOKEN_PATH, as on its head."
        ) from None
    except (OSError, RuntimeError, ValueError) as error:
        if "status code 413" in str(error):
            raise InputError(
                f"The files are too large for the server at {url}. {SMALLER}"
            ) from None
        if "ray[default]" in str(error):
            raise InputError(
                'Submitting needs Ray\'s client: pip install "ray[default]".'
            ) from None
        raise InputError(f"Cannot submit to {url}: {error}") from None
