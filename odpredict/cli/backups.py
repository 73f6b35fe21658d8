"""Commands that back up and restore a site."""

from typing import Annotated

import typer

from odpredict.cli.common import SiteOption, chosen_folder, open_site, say
from odpredict.errors import InputError

app = typer.Typer()


def _checked(location: str) -> str:
    from odpredict.settings.locations import without_password

    try:
        return without_password(location)
    except ValueError as error:
        raise InputError(f"FILE: {error}.") from None


BackupFile = Annotated[
    str, typer.Argument(metavar="FILE", help="The backup, a zip file: a path, or an S3 or SFTP URL.", callback=_checked)
]


@app.command()
def backup(file: BackupFile, folder: SiteOption = None) -> None:
    """Save the database and the settings in one file, while the site goes on working."""
    from odpredict.jobs.backup import back_up

    say(f"Wrote {file}, {back_up(open_site(folder), file) / 1e6:,.1f} MB.")


@app.command()
def restore(file: BackupFile, folder: SiteOption = None) -> None:
    """Put a backup in place of the site's data, which is saved first, or make a site from it in an empty folder."""
    from odpredict.jobs.restore import restore as restore_site
    from odpredict.site import site_folder

    saved, notes = restore_site(site_folder(chosen_folder(folder), or_demo=False), file)
    say(f"Restored {file}." + (f" What the site held before is in {saved}." if saved else ""))
    for note in notes:
        say(note)
