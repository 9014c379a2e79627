// Only the target's include folders lead here.
