"""This package reads rules files, checks them against torch, and prints them."""
