"""The contacts: on a CardDAV server, or else in Sayso's own address book."""
