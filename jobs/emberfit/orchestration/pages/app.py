"""The web application that holds every page."""

from fastapi import FastAPI, Request
from fastapi.responses import HTMLResponse
from starlette.exceptions import HTTPException

from emberfit.errors import UserError
from emberfit.orchestration.pages import models, reports
from emberfit.orchestration.pages.responses import message_page

_ADVICE = {401: "Log in to Airflow, then open this page again."}

app = FastAPI(openapi_url=None)
app.include_router(reports.router)
app.include_router(models.router)


@app.exception_handler(HTTPException)
def refused(request: Request, error: HTTPException) -> HTMLResponse:
    return message_page(_ADVICE.get(error.status_code, error.detail), error.status_code)


@app.exception_handler(UserError)
def unavailable(request: Request, error: UserError) -> HTMLResponse:
    """The registry or the run folders cannot be read."""
    return message_page(str(error), 503)
