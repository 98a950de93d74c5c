"""From an estimate to notes in words, and to the summary that a report shows."""
