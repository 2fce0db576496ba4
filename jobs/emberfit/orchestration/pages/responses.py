"""Pages as responses. They hold users' text, so none may run a script or fetch anything."""

from collections.abc import Sequence

from fastapi.responses import HTMLResponse

from emberfit.report.notices import Notice
from emberfit.report.page import render

_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:; frame-ancestors 'self'"


def respond(page: str, status: int = 200, *, has_forms: bool = False) -> HTMLResponse:
    """The sandbox keeps a page from Airflow's cookies, which only our own forms need."""
    policy = f"{_POLICY}; form-action 'self'" if has_forms else f"sandbox; {_POLICY}"
    headers = {
        "Content-Security-Policy": policy,
        "X-Content-Type-Options": "nosniff",
        "Cache-Control": "no-store",
    }
    return HTMLResponse(page, status, headers)


def notice_page(notices: Sequence[Notice], status: int) -> HTMLResponse:
    return respond(render("notice_page.html", notices=notices), status)


def message_page(message: str, status: int) -> HTMLResponse:
    return notice_page([Notice("plain" if status == 404 else "bad", message)], status)
