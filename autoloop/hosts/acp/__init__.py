"""Any agent that speaks the Agent Client Protocol, version 1, under `autoloop run`."""
