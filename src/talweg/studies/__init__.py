"""Many fits: toys, batches, the bootstrap, and the tests and limits that rest on toys."""
