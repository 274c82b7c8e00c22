"""Plans and their construction."""
