"""The built-in tools in words for people. A tool's own description is written for the model."""

from tools import Tool
from tools.i18n import N_, _

LONGEST_DESCRIPTION = 200

LINES = {
    "get_current_weather": N_("The weather anywhere: now, the forecast and air quality"),
    "send_email": N_("Send a mail, now or later, with files from this chat"),
    "search_mail": N_("Find mail in the mailbox"),
    "read_mail": N_("Read a mail, or its whole thread"),
    "move_mail": N_("Move mail to another folder"),
    "mark_mail": N_("Mark mail as read or unread, or flag it"),
    "watch_mail": N_("Tell you when a mail that you expect arrives"),
    "save_draft": N_("Save a mail in Drafts, without sending it"),
    "list_events": N_("Show what is on the calendar"),
    "find_free_time": N_("Find free time in the calendar"),
    "create_event": N_("Add an event to the calendar"),
    "update_event": N_("Move or change an event"),
    "delete_event": N_("Delete an event"),
    "find_contact": N_("Look somebody up in the contacts"),
    "add_contact": N_("Add somebody to the contacts"),
    "remove_contact": N_("Remove somebody from the contacts"),
    "describe_database": N_("Show what the business database holds"),
    "query_database": N_("Answer questions from the business database"),
    "change_database": N_("Change data in the business database"),
    "calculate": N_("Do exact arithmetic"),
    "make_table": N_("Make a table or a spreadsheet"),
    "make_chart": N_("Draw a bar, line or pie chart"),
    "withdraw_request": N_("Withdraw a request of yours that still waits"),
    "remember": N_("Keep a note for later conversations"),
    "forget": N_("Drop a note that was kept"),
    "search_history": N_("Search what was said in this conversation"),
    "set_reminder": N_("Remind you, once or regularly"),
    "schedule_task": N_("Do a task at a set time, such as a morning summary"),
    "list_reminders": N_("Show your reminders and tasks"),
    "move_reminder": N_("Move a reminder or a task to another time"),
    "cancel_reminder": N_("Cancel a reminder or a task"),
    "set_timezone": N_("Set your time zone"),
    "read_file": N_("Read a document that was sent here"),
    "query_files": N_("Answer questions from spreadsheets that were sent here"),
    "read_page": N_("Read a web page or a PDF from its link"),
    "web_search": N_("Search the web or the news"),
    "find_tools": N_("Find the right tool among the plugins"),
}
# Something to ask that needs each tool. Those that show this set-up best come first.
EXAMPLES = {
    "search_mail": N_("What is new in my inbox?"),
    "list_events": N_("What is on my calendar tomorrow?"),
    "describe_database": N_("What is in our database?"),
    "send_email": N_("Help me send a mail to a colleague"),
    "set_reminder": N_("Remind me in 10 minutes to take a break"),
    "get_current_weather": N_("Will it rain in London tomorrow?"),
    "make_chart": N_("Chart our sales: May 120, June 180, July 150"),
    "calculate": N_("What is 2340 times 17?"),
}


def about(tool: Tool) -> str:
    """Of a plugin's tool there is only what its author wrote."""
    line = None if tool.plugin else LINES.get(tool.name)
    return _(line) if line else tool.description[:LONGEST_DESCRIPTION]
