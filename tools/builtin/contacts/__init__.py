"""The contact tools. They work on any `AddressBook`."""
