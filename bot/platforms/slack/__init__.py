"""The Slack platform, in Socket Mode. Only this package imports slack_sdk."""

from pathlib import Path

MANIFEST = Path(__file__).with_name("manifest.yaml")

INSTRUCTIONS = f"""\
1. Open https://api.slack.com/apps, choose Create New App, then From a manifest, and paste the
   contents of this file as YAML: {MANIFEST}
2. Under Install App, install it in your workspace, and copy the bot token (xoxb-…).
3. Under Basic Information, generate an app-level token (xapp-…) with the scope
   connections:write."""
QUESTIONS = {
    "SLACK_BOT_TOKEN": "Bot token, xoxb-… (hidden)",
    "SLACK_APP_TOKEN": "App-level token, xapp-… (hidden)",
}
