"""scan: list SOURCE, and give the table a row for each source."""
