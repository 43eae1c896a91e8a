"""Work that commands, the command line and the runtime share. It knows no chat message."""
