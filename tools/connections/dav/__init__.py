"""The back ends for calendars on a CalDAV server and contacts on a CardDAV server."""
