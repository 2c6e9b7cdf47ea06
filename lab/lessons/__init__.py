"""Teaching demos. They produce data; the command line shows it."""
