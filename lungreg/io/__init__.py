"""Every file that is read or written passes through here."""
