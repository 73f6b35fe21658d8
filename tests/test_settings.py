import re
from importlib.resources import files

import pytest

from odpredict.errors import SettingsError
from odpredict.settings import read_settings

ZONE = '[network]\ntimezone = "UTC"\n'


def read(folder, text, encoding="utf-8"):
    (folder / "odpredict.toml").write_text(text, encoding=encoding)
    return read_settings(folder)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (ZONE + "interval_minute = 5", ['"interval_minute"', '"interval_minutes"']),
        (ZONE + "[forcast]", ['"forcast"', '"forecast"']),
        (ZONE + "interval_minutes = 12", ["network.interval_minutes", "is 10"]),
        (ZONE + 'service_start = "05:20"', ["service_start", '"05:15"']),
        (ZONE + "service_start = 530", ["network.service_start", '"05:30"']),
        (ZONE + 'country = "CHNA"', ['"CHNA"', '"CHN"']),
        (ZONE + '[training]\nmodels = ["pinet"]', ["training.models", '"pianet"']),
        (ZONE + '[weather]\nprovider = "openmeteo"', ["weather.provider", '"open-meteo"']),
        (ZONE + "[forecast]\nhorizons = 0", ["forecast.horizons"]),
        ('[network]\ntimezone = "Asia/Shangai"', ["network.timezone", '"Asia/Shanghai"']),
        ("[network]", ["network.timezone is required"]),
        ("[network", ["not valid TOML", "at"]),
    ],
)
def test_a_bad_setting_is_refused_with_its_name_and_the_nearest_valid_one(tmp_path, text, words):
    with pytest.raises(SettingsError) as refusal:
        read(tmp_path, text)
    assert [word for word in words if word not in str(refusal.value)] == []
    assert "\n" not in str(refusal.value)


def test_settings_as_people_type_and_save_them_are_read(tmp_path):
    network = read(tmp_path, ZONE + 'service_start = "5:30"\nservice_end = "24:00"', "utf-8-sig").network
    assert (f"{network.service_start:%H:%M}", f"{network.service_end:%H:%M}") == ("05:30", "00:00")
    assert network.name == tmp_path.name


def test_every_example_in_the_template_is_valid(tmp_path):
    template = files("odpredict.settings").joinpath("template.toml").read_text() % {"timezone": '"UTC"', "name": '"a"'}
    settings = read(tmp_path, re.sub(r"(?m)^# (?=\w+ = |\[)", "", template))
    assert settings.feeds.cards_delay_minutes == 60
