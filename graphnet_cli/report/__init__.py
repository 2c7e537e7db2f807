"""Results for people and for CI: terminal, JSON, JUnit and Markdown."""
