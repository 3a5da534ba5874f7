"""GitHub's refusals. Acts raise them, and the server turns them into replies."""

from typing import Any

Json = dict[str, Any]


class ApiError(Exception):
    def __init__(
        self,
        status: int,
        message: str,
        errors: list[Json] | list[str] | None = None,
        headers: dict[str, str] | None = None,
    ) -> None:
        super().__init__(f"{status} {message} {errors or ''}".strip())
        self.status = status
        self.message = message
        self.errors = errors
        self.headers = headers or {}

    @property
    def body(self) -> Json:
        return {
            "message": self.message,
            **({"errors": self.errors} if self.errors else {}),
            "documentation_url": "https://docs.github.com/rest",
            "status": str(self.status),
        }


def not_found() -> ApiError:
    return ApiError(404, "Not Found")


def invalid(resource: str, code: str = "custom", **detail: str) -> ApiError:
    return ApiError(422, "Validation Failed", [{"resource": resource, "code": code, **detail}])


def check_length(resource: str, field: str, text: str | None, limit: int) -> None:
    if text and len(text) > limit:
        message = f"{field} is too long (maximum is {limit} characters)"
        raise invalid(resource, field=field, message=message)
