"""Start-up, settings, certificates and logs."""
