"""A file as a format sees it, the protocol that formats follow, and the readers of CSV files and workbooks."""
