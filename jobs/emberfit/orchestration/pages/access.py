"""Who may change a DAG's model: a user who may edit the DAG, from a page that we gave them."""

from typing import Annotated, Any

from airflow.api_fastapi.auth.tokens import get_signing_key
from airflow.api_fastapi.core_api.security import GetUserDep, requires_access_dag
from fastapi import Form, HTTPException, Request
from itsdangerous import BadData, URLSafeTimedSerializer

_TOKEN_SECONDS = 12 * 3600

_require_edit = requires_access_dag("PUT")


def form_token(request: Request, user: Any, dag_id: str) -> str | None:
    """What a form must send back. None for a user who may not edit the DAG."""
    try:
        _require_edit(request, user)
    except HTTPException:
        return None
    return _signer().dumps([user.get_id(), dag_id])


def require_editor(
    request: Request, user: GetUserDep, dag_id: str, token: Annotated[str, Form()] = ""
) -> None:
    """Another site can make a browser send Airflow's cookie, but cannot read the token."""
    if not form_token(request, user, dag_id):
        raise HTTPException(403, f"Only those who may edit the DAG {dag_id} may change its model.")
    try:
        is_ours = _signer().loads(token, max_age=_TOKEN_SECONDS) == [user.get_id(), dag_id]
    except BadData:
        is_ours = False
    if not is_ours:
        raise HTTPException(403, "This form is too old, or is not ours. Open the Model tab again.")


def _signer() -> URLSafeTimedSerializer:
    return URLSafeTimedSerializer(get_signing_key("api", "secret_key"), salt="emberfit.forms")
