"""Readers and writers of domain file formats."""
