"""Each module registers some rows. Import a peer inside the row that needs it."""
