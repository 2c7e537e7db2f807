"""Every use of a private name of torch. A release of torch may change these, so each has a test."""
