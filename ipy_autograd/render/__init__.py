"""One report, as text and as HTML."""
