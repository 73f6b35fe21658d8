"""Where alarms go, and their wording as templates that Prefect's server fills in."""

import os
from typing import Any
from urllib.parse import urlsplit

from prefect.blocks.abstract import NotificationBlock
from prefect.blocks.core import Block
from prefect.blocks.notifications import CustomWebhookNotificationBlock
from prefect.blocks.webhook import Webhook

from odpredict.errors import SettingsError
from odpredict.site import Site

WEBHOOK_VARIABLE = "ODPREDICT_WEBHOOK_URL"
# Names come from files, and Slack reads <!channel> as a command. A plain webhook gets Slack's own escapes. Prefect's
# blocks for chat services would escape those again, so they get other brackets.
WEBHOOK_ESCAPES = {"&": "&amp;", "<": "&lt;", ">": "&gt;"}
BLOCK_ESCAPES = {
    "<": "\N{SINGLE LEFT-POINTING ANGLE QUOTATION MARK}",
    ">": "\N{SINGLE RIGHT-POINTING ANGLE QUOTATION MARK}",
}

Json = dict[str, Any]


def notifier(site: Site) -> Block | None:
    """The block named in the settings, or else the webhook that this or an earlier `deploy` was given."""
    own_name = f"odpredict-{site.id}"
    if named := site.settings.operations.notify:
        block = _load(named)
        if not isinstance(block, Webhook | NotificationBlock):
            raise SettingsError(
                f'operations.notify: Prefect has no webhook or notification block "{named}". '
                "Create it under Blocks in its UI, and name it as type/name."
            )
        # Prefect's plain Webhook block takes an error for an answer, and loses calls that overlap. So a copy is used,
        # unless it is to skip the check of certificates, which only that block can.
        if isinstance(block, Webhook) and block.verify:
            url, headers = block.url.get_secret_value(), block.headers.get_secret_value()
            options = {"method": block.method, "allow_private_urls": block.allow_private_urls}
            return _save_webhook(f"{own_name}-copy", url, headers, **options)
        return block
    if url := os.environ.get(WEBHOOK_VARIABLE, ""):
        if urlsplit(url).scheme not in ("http", "https"):
            raise SettingsError(f"{WEBHOOK_VARIABLE} is not a URL. Write it like https://host/path.")
        return _save_webhook(own_name, url, headers={})
    return _load(f"custom-webhook/{own_name}")


def send(block: Block | None, variables: str, is_urgent: str, text: str) -> Json:
    """An automation's action. `variables` are Jinja statements, and the other two are Jinja expressions."""
    if block is None:
        return {"type": "do-nothing"}
    escapes = WEBHOOK_ESCAPES if isinstance(block, Webhook | CustomWebhookNotificationBlock) else BLOCK_ESCAPES
    body = f"({text})" + "".join(f" | replace('{mark}', '{escape}')" for mark, escape in escapes.items())
    # The site's name comes from the automation's, so it is never read as a template.
    subject = f"('URGENT ' if ({is_urgent}) else '') ~ 'odpredict ' ~ automation.name.rpartition(': ')[0]"

    def template(expression: str) -> str:
        return variables + "{{ " + expression + " }}"

    target = {"block_document_id": block._block_document_id}
    if isinstance(block, Webhook):
        return target | {"type": "call-webhook", "payload": template(f"{{'text': {subject} ~ ': ' ~ {body}}} | tojson")}
    return target | {"type": "send-notification", "subject": template(subject), "body": template(body)}


def _save_webhook(name: str, url: str, headers: dict[str, str], **options: object) -> Block:
    """The URL and the headers are kept among the block's secrets."""
    secrets = {"url": url} | {f"header{number}": value for number, value in enumerate(headers.values())}
    block = CustomWebhookNotificationBlock.model_validate(
        {
            "name": name,
            "url": "{{url}}",
            "headers": {header: f"{{{{header{number}}}}}" for number, header in enumerate(headers)},
            "secrets": secrets,
            "json_data": {"text": "{{subject}}: {{body}}"},
            **options,
        }
    )
    block.save(name, overwrite=True)
    return block


def _load(name: str) -> Block | None:
    try:
        return Block.load(name)  # type: ignore[return-value]
    except ValueError:
        return None
