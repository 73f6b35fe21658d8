"""How an agency's files look."""

from odpredict.settings.base import Section


class FileSettings(Section):
    pass


class IngestSettings(Section):
    pass
