"""HDDL, the language of the International Planning Competition's hierarchical track."""
