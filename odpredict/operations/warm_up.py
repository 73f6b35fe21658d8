"""Getting a process ready to forecast without delay."""

from importlib import import_module

from odpredict.forecasting.issuing import issuer
from odpredict.site import Site


def rehearse(site: Site, issue: int) -> None:
    """Compute an issue and throw it away. That imports what its models need, and brings its data into the caches."""
    if site.settings.feeds.counts_delay_minutes is not None or site.settings.feeds.cards_delay_minutes is not None:
        import_module("odpredict.ingest.loading")
    with issuer(site, range(issue, issue + 1)) as one:
        ensemble, _ = one.ensembles.at(issue)
        ensemble.forecast(one.first)
