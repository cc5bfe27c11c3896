"""The user's files: read as kubectl reads them, and checked as the API server would."""
