"""The Model tab of a regression DAG, with Promote and Undo."""

from typing import Annotated, Any

from airflow.api_fastapi.auth.managers.models.resource_details import DagAccessEntity
from airflow.api_fastapi.core_api.datamodels.assets import CreateAssetEventsBody
from airflow.api_fastapi.core_api.routes.public.assets import create_asset_event
from airflow.api_fastapi.core_api.security import GetUserDep, requires_access_dag
from airflow.models.asset import AssetModel
from airflow.models.serialized_dag import SerializedDagModel
from airflow.utils.session import create_session
from fastapi import APIRouter, Depends, Form, HTTPException, Request, Response
from fastapi.responses import RedirectResponse
from sqlalchemy import select

from emberfit.errors import UserError
from emberfit.orchestration.names import MODEL_TAG, REGISTRY_PARAM, champion_asset
from emberfit.orchestration.pages.access import form_token, require_editor
from emberfit.orchestration.pages.responses import respond
from emberfit.registry.history import History
from emberfit.registry.models import ModelRegistry
from emberfit.report import model
from emberfit.report.notices import Notice
from emberfit.results.monitor import LatestCheck
from emberfit.spec.base import Name
from emberfit.workspace import Workspace

router = APIRouter(dependencies=[Depends(requires_access_dag("GET", DagAccessEntity.RUN))])


@router.get("/models/{dag_id}")
def show(dag_id: Name, request: Request, user: GetUserDep) -> Response:
    return _page(_registry_of(dag_id), dag_id, form_token(request, user, dag_id))


@router.post("/models/{dag_id}", dependencies=[Depends(require_editor)])
def change(
    dag_id: Name,
    request: Request,
    user: GetUserDep,
    champion: Annotated[int | None, Form()] = None,
    promote: Annotated[int | None, Form()] = None,
    undo: Annotated[bool, Form()] = False,
) -> Response:
    """`champion` is the one that the page showed, so an old page or a second click does nothing."""
    if bool(promote) == undo:
        raise HTTPException(422, "Ask for either a promotion or an undo.")
    registry, by = _registry_of(dag_id), f"in Airflow by {user.get_name()}"
    try:
        shown = registry.version(dag_id, champion) if champion else None
        if chosen := registry.version(dag_id, promote) if promote else None:
            registry.promote(chosen, f"It was promoted {by}.", shown)
        else:
            chosen = registry.undo(dag_id, f"It was restored with Undo {by}.", shown)
    except UserError as error:
        return _page(registry, dag_id, form_token(request, user, dag_id), str(error))
    if chosen and chosen != shown:
        _announce(dag_id, user)
    return RedirectResponse(dag_id, 303)  # relative, so that it holds behind a proxy


def _page(registry: ModelRegistry, name: str, token: str | None, refusal: str = "") -> Response:
    notices = [Notice("bad", refusal)] if refusal else []
    check = LatestCheck.read(Workspace.locate(), name)
    page = model.render(History.read(registry, name), token, notices, check)
    return respond(page, 409 if refusal else 200, has_forms=True)


def _registry_of(dag_id: str) -> ModelRegistry:
    """The one that the DAG trains into. Rights to another DAG give none to a model of its name."""
    dag = SerializedDagModel.get_dag(dag_id)
    if not dag or MODEL_TAG not in dag.tags:
        raise HTTPException(404, f"No DAG named {dag_id} registers a model.")
    uri = dag.get_task("register").params[REGISTRY_PARAM]
    return ModelRegistry(Workspace.locate(), uri or None)


def _announce(name: str, user: Any) -> None:
    """Start the DAGs that score with the champion. Without one, there is no asset."""
    query = select(AssetModel.id).filter_by(name=champion_asset(name))
    with create_session() as session:
        for asset in session.scalars(query.where(AssetModel.active.has())).all():
            create_asset_event(CreateAssetEventsBody(asset_id=asset), session, user)
