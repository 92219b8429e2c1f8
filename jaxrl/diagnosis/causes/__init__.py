"""Why an agent fails. Each cause is found on some episodes, and confirmed on others."""
