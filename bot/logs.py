"""JSON logs, and the one function that keeps secrets out of logs, job rows and comments."""

import logging
import re
import sys

import structlog

_SECRET_SHAPES = re.compile(
    r"""
    \b(?:gh[pousr]|github_pat)_[\w.-]{8,}
    | \beyJ[\w-]{1,200}+\.[\w-]++\.[\w-]+                      # a JWT
    | eC1hY2Nlc3MtdG9rZW46[\w+/=]*                             # base64 of "x-access-token:…"
    | -----BEGIN[ A-Z]*PRIVATE\ KEY-----.*?(?:-----END[ A-Z]*-----|$)
    | (?<=://)[^\s/:@"]+:[^\s/@"]+(?=@)                        # a password in a URL
    """,
    re.VERBOSE | re.DOTALL,
)


def redact(text: str) -> str:
    return _SECRET_SHAPES.sub("[redacted]", text)


def reason_for(error: Exception) -> str:
    """An error as it may be stored and shown."""
    return redact(str(error) or type(error).__name__).replace("\0", "")


class _RedactingFormatter(structlog.stdlib.ProcessorFormatter):
    def format(self, record: logging.LogRecord) -> str:
        return redact(super().format(record))


def configure_logs(level: int = logging.INFO) -> None:
    """Send our logs and the libraries' to standard error, one JSON object a line."""
    shared: list[structlog.typing.Processor] = [
        structlog.contextvars.merge_contextvars,
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper(fmt="iso"),
        structlog.processors.format_exc_info,
    ]
    structlog.configure(
        processors=[*shared, structlog.stdlib.ProcessorFormatter.wrap_for_formatter],
        logger_factory=lambda *_: logging.getLogger("pickwick"),
        wrapper_class=structlog.make_filtering_bound_logger(level),
    )
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(
        _RedactingFormatter(processor=structlog.processors.JSONRenderer(), foreign_pre_chain=shared)
    )
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.getLogger("pickwick").setLevel(level)
