"""The trained models by name. They are imported late, as each brings torch with it."""

from pkgutil import resolve_name

from odpredict.models.base import Model

MODELS = {
    "residual": "odpredict.models.residual:Residual",
    "pianet": "odpredict.models.pianet:Pianet",
    "hybrid_glm": "odpredict.models.hybrid_glm:HybridGlm",
}


def model_class(name: str) -> type[Model]:
    return resolve_name(MODELS[name])
