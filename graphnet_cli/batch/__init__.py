"""One job end to end, and many of them: workers, resume and publishing."""
