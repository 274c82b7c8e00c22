"""Reports and plots that the commands print or save."""
