"""Start values for many peaks, which are added where the residuals call for them."""
