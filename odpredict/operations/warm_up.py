"""Getting a process ready to forecast without delay."""

import gc
from importlib import import_module

from odpredict.forecasting.groundwork import Groundwork
from odpredict.site import Site


def warm_up(site: Site, issue: int) -> Groundwork:
    import_module("odpredict.forecasting.issuing")
    if site.settings.feeds.counts_delay_minutes is not None or site.settings.feeds.cards_delay_minutes is not None:
        import_module("odpredict.ingest.loading")
    groundwork = Groundwork(site, issue)
    gc.freeze()  # a collection that walks through all of torch and Prefect would hold up the forecast
    return groundwork
