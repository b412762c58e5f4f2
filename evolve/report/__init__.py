"""What users see of a run: progress, summaries, CSV and pictures."""
