"""Finding sensitive values in whole texts and in streams, and replacing them."""
