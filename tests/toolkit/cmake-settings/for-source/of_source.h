// Only the source's include folders lead here.
