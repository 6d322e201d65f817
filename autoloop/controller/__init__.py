"""The only changer of a loop's state. The driver and every terminal command go through here."""
