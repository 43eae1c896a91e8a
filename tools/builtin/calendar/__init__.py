"""The operator's calendars, over CalDAV."""
