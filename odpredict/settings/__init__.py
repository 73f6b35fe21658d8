"""A site's odpredict.toml, checked."""

import re
import tomllib
from pathlib import Path
from typing import Any

from pydantic import Field, ValidationError
from pydantic_core import ErrorDetails

from odpredict.errors import SettingsError
from odpredict.settings.alerts import AlertSettings
from odpredict.settings.base import Section, nearest
from odpredict.settings.files import FileSettings, IngestSettings
from odpredict.settings.network import FeedSettings, ForecastSettings, NetworkSettings
from odpredict.settings.operations import OperationSettings, RetentionSettings
from odpredict.settings.routing import ClosureSettings, SectionSettings
from odpredict.settings.training import TrainingSettings
from odpredict.settings.weather import WeatherSettings

FILE_NAME = "odpredict.toml"


class Settings(Section):
    network: NetworkSettings
    forecast: ForecastSettings = Field(default_factory=ForecastSettings)
    feeds: FeedSettings = Field(default_factory=FeedSettings)
    weather: WeatherSettings = Field(default_factory=WeatherSettings)
    training: TrainingSettings = Field(default_factory=TrainingSettings)
    files: FileSettings = Field(default_factory=FileSettings)
    ingest: IngestSettings = Field(default_factory=IngestSettings)
    sections: SectionSettings = Field(default_factory=SectionSettings)
    closures: ClosureSettings = Field(default_factory=ClosureSettings)
    alerts: AlertSettings = Field(default_factory=AlertSettings)
    operations: OperationSettings = Field(default_factory=OperationSettings)
    retention: RetentionSettings = Field(default_factory=RetentionSettings)


def parse_settings(given: dict[str, Any], source: str = FILE_NAME) -> Settings:
    try:
        return Settings.model_validate(given)
    except ValidationError as error:
        raise SettingsError(f"{source}: {_explain(error.errors()[0])}.") from None


def read_settings(folder: Path) -> Settings:
    try:
        given = tomllib.loads((folder / FILE_NAME).read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError:
        raise SettingsError(f"{FILE_NAME} is not UTF-8. Save it again as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise SettingsError(f"{FILE_NAME} is not valid TOML: {error}.") from None
    if isinstance(network := given.setdefault("network", {}), dict):
        network.setdefault("name", default_name(folder))
    return parse_settings(given)


def default_name(folder: Path) -> str:
    return re.sub("[/%&<>]", "-", folder.resolve().name) or "site"


def _explain(error: ErrorDetails) -> str:
    key = ".".join(str(part) for part in error["loc"])
    if error["type"] == "missing":
        return f"{key} is required. Add it"
    if error["type"] == "value_error":
        return f"{key}: {error['ctx']['error']}".removeprefix(": ")
    text = f"{key}: {error['input']!r} is not valid. {error['msg']}"
    if error["type"] == "literal_error" and (choices := re.findall("'([^']*)'", error["ctx"]["expected"])):
        text += f'. The nearest valid one is "{nearest(str(error["input"]), choices)}"'
    return text
