"""The IMAP back end of `Mailbox`. No other folder knows the IMAP library."""
