"""What `status` flags about the machine and the backups."""

import shutil
from datetime import timedelta
from pathlib import Path

from odpredict.settings.locations import is_url
from odpredict.site import Site
from odpredict.store.backups import without_backup_since

BACKUP_OVERDUE = timedelta(hours=36)


def concerns(site: Site) -> list[str]:
    found, folders, backups = [], [site.folder], site.settings.operations.backup_folder
    if backups and not is_url(backups):
        folders.append(site.folder / Path(backups).expanduser())
    for folder in folders:
        if folder.exists():
            free_gb = shutil.disk_usage(folder).free / 1e9
            if free_gb < site.settings.operations.min_free_gb:
                found.append(f"Only {free_gb:.1f} GB of disk is free at {folder}. Make room, or shorten [retention].")
    if backups:
        with site.database.connection() as connection:
            since = without_backup_since(connection)
        if site.clock.now() - since > BACKUP_OVERDUE:
            found.append(f"No backup was made since {since:%Y-%m-%d %H:%M}. Check the runs of the maintenance flow.")
    return found
