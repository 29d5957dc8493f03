"""The HTTP server and its front doors. Each door only translates."""
