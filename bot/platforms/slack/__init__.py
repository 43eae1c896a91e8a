"""The Slack platform, in Socket Mode. Only this package imports slack_sdk."""

from pathlib import Path

from tools.i18n import N_

MANIFEST = Path(__file__).with_name("manifest.yaml")

INSTRUCTIONS = N_(
    "1. Open https://api.slack.com/apps, choose Create New App, then From a manifest, and paste "
    "Sayso's manifest as YAML.\n"
    "2. Under Install App, install it in your workspace, and copy the bot token (xoxb-…).\n"
    "3. Under Basic Information, generate an app-level token (xapp-…) with the scope "
    "connections:write."
)
QUESTIONS = {
    "SLACK_BOT_TOKEN": N_("Bot token, xoxb-…"),
    "SLACK_APP_TOKEN": N_("App-level token, xapp-…"),
}
