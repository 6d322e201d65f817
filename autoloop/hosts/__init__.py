"""For each host an adapter, an installer and a launcher."""
