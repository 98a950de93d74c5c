"""Many fits of one cost: toys, batches of data sets, and what is built on them."""
