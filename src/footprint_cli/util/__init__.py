"""Files, locks, threads, timing, progress and compiled loops. Nothing here knows about buildings."""
