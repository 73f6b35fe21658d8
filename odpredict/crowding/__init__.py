"""Where it will be crowded: loads between stations, and alerts."""

from odpredict.crowding.alerts import publish_alerts
from odpredict.crowding.sections import publish_sections

__all__ = ["publish_alerts", "publish_sections"]
